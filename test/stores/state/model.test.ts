// Owners compete for one unit, on a virtual clock, while requests fail, lose their answers and land late.
import { expect, test } from 'vitest';
import type { StoredActor, StoredState } from '../../../src/engine/state/store.js';
import type { Shelf } from '../../../src/stores/state/backend.js';
import { decodeHead, partsOf } from '../../../src/stores/state/format.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { memoryBackend } from '../../../src/stores/state/memory-backend.js';
import { RxhubError } from '../../../src/support/errors.js';
import { Random } from '../../helpers/random.mjs';
import { Clock } from '../../simulation/clock.js';
import { actor, actorsOf } from './state-suite.js';

const SEEDS = Number(process.env.SEEDS ?? 40);
const OWNER_COUNT = 6;

/** What a commit would leave, whether or not it landed. Its index in the history is the clock of its header. */
interface Version {
  readonly actors: ReadonlyMap<string, StoredActor>;
  /** How many commits it is made of. */
  readonly depth: number;
}

const outage = () => new RxhubError('storage-error', 'It failed.', { kind: 'weather' });

function ignoreWeather(error: unknown): undefined {
  if (!(error instanceof RxhubError && error.kind === 'weather')) throw error;
}

class World {
  readonly random: Random;
  readonly time: Clock;
  readonly clock: ReturnType<Clock['forProcess']>;
  readonly shelf = memoryBackend().shelf('hub');
  readonly history: Version[] = [{ actors: new Map(), depth: 0 }];
  readonly faults: string[] = [];
  faultChance: number;
  owner = 0;
  /** The latest owner whose fence has resolved. */
  fencedBy = 0;
  confirmedDepth = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.time = new Clock(this.random);
    this.clock = this.time.forProcess();
    this.faultChance = this.random.pick([0, 0.02, 0.1]);
  }

  journal(): Journal {
    const { placeOf, ...requests } = this.shelf;
    const exposed = Object.entries(requests).map(([name, request]) => [
      name,
      (...args: unknown[]) => this.#send(() => Reflect.apply(request, undefined, args)),
    ]);
    const shelf = { placeOf, ...Object.fromEntries(exposed) } as Shelf;
    return new Journal({ units: async () => ['hub'], shelf: () => shelf }, this.clock);
  }

  async needed(): Promise<string[]> {
    const head = await this.shelf.readHead();
    return head ? decodeHead(this.shelf, head.bytes).segments.flatMap(partsOf) : [];
  }

  /** Checks that it is one that was committed, and no older than `leastDepth`. */
  async load(state: StoredState, leastDepth: number): Promise<Version> {
    const version = this.history[state.header?.clock ?? 0];
    const expected = [...version.actors.keys()].sort().map((id) => version.actors.get(id));
    expect(await actorsOf(state)).toEqual(expected);
    expect(version.depth).toBeGreaterThanOrEqual(leastDepth);
    return version;
  }

  async #send(request: () => Promise<unknown>): Promise<unknown> {
    const { random, clock } = this;
    const fault = random.chance(this.faultChance) && random.pick(['refused', 'lost', 'late', 'twice', 'paused']);
    const land = async (delayMs: number) => {
      await clock.sleep(delayMs);
      const answer = await request();
      const present = await this.shelf.list();
      this.faults.push(...(await this.needed()).filter((name) => !present.includes(name)));
      return answer;
    };
    if (fault === 'late') void land(random.between(1, 2000));
    if (fault === 'lost' || fault === 'twice') await land(random.between(1, 10));
    if (fault === 'refused' || fault === 'lost' || fault === 'late') throw outage();
    const answer = await land(random.between(1, fault === 'paused' ? 3000 : 10));
    await clock.sleep(random.between(1, 10));
    return answer;
  }
}

function someChanges(random: Random): StoredActor[] {
  return Array.from({ length: random.between(0, 4) }, () => {
    const [key, step] = [String(random.between(0, 20)), random.pick(['a', 'b'])];
    if (random.chance(0.3)) return actor(key, undefined, [], step);
    return actor(key, 'x'.repeat(random.between(0, 200)), random.chance(0.5) ? [['t', random.next()]] : [], step);
  });
}

function applied({ actors: before, depth }: Version, changes: readonly StoredActor[]): Version {
  const actors = new Map(before);
  for (const change of changes) {
    if (change.state === undefined) actors.delete(change.step + change.key);
    else actors.set(change.step + change.key, change);
  }
  return { actors, depth: depth + 1 };
}

/** It does not notice that it has a successor, and goes on trying. */
async function own(world: World, commitCount: number, closes: boolean): Promise<void> {
  const { random, clock, history } = world;
  const me = ++world.owner;
  const leastDepth = world.confirmedDepth;
  const fence = await world.journal().fence('hub', async () => {
    if (world.owner !== me) throw outage();
  });
  world.fencedBy = Math.max(world.fencedBy, me);
  let version = await world.load(fence, leastDepth);
  let changes: StoredActor[] = [];
  for (let count = 0; count < commitCount; count++) {
    changes = [...changes, ...someChanges(random)];
    const next = applied(version, changes);
    const wasVoid = world.fencedBy > me;
    try {
      await fence.commit({ clock: history.push(next) - 1, positions: [], steps: [] }, changes);
      expect(wasVoid).toBe(false);
      world.confirmedDepth = Math.max(world.confirmedDepth, next.depth);
      [version, changes] = [next, []];
    } catch (error) {
      ignoreWeather(error);
      if (error.code === 'partition-stolen') expect(world.owner).toBeGreaterThan(me);
    }
    await clock.sleep(random.between(0, 30));
  }
  if (closes) await fence.close();
}

async function read(world: World): Promise<void> {
  const leastDepth = world.confirmedDepth;
  await world.load(await world.journal().read('hub'), leastDepth);
}

async function play(world: World): Promise<void> {
  const { random, clock } = world;
  const within = (ms: number, task: () => Promise<void>) =>
    clock.sleep(random.between(0, ms)).then(task).catch(ignoreWeather);
  await Promise.all([
    ...Array.from({ length: OWNER_COUNT }, () => within(6000, () => own(world, 40, random.chance(0.3)))),
    ...Array.from({ length: 20 }, () => within(8000, () => read(world))),
  ]);
  world.faultChance = 0;
  await clock.sleep(60_000);
  await own(world, 1, true);
  await read(world);
  expect(world.faults).toEqual([]);
  expect((await world.shelf.list()).sort()).toEqual((await world.needed()).sort());
}

test.each(Array.from({ length: SEEDS }, (_, seed) => seed + 1))(
  'seed %i: no commit is lost or torn, none passes a fence, and no garbage stays',
  async (seed) => {
    const world = new World(seed);
    let isOver = false;
    const playing = play(world).finally(() => {
      isOver = true;
    });
    playing.catch(() => {});
    while (!isOver) await world.time.step();
    await playing;
  },
);
