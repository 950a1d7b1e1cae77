import { Payload } from '../../src/records/payload.js';
import { later } from './clock.js';
import { badWeather } from './weather.js';

export const MAX_EVENT_BYTES = 2 ** 20;
/** Events say that they are this many times their size, so that small ones fill budgets and inboxes. */
const SCALE = 128;
const MAX_OVERSHOOT_EVENTS = 12;

const offsetOf = (sequenceNumber) => (sequenceNumber < 0 ? '-1' : `2:${sequenceNumber}:at`);
const sequenceNumberAt = (offset) => Number(offset.split(':')[1] ?? offset);

/** Partitioned logs with offsets that are not numbers, where the last link to attach detaches the one before. */
export class SimulatedHub {
  /** For each partition, its events. Each has the `records` that it holds. */
  readonly logs = [];
  /** Opened, and not yet closed by their replica. */
  readonly links = new Set();
  readonly #attached = new Map();
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  addPartition() {
    this.logs.push([]);
  }

  publish(keyCount) {
    const { random } = this.#world;
    const partition = random.between(0, this.logs.length - 1);
    const sequenceNumber = this.logs[partition].length;
    const records = Array.from({ length: random.between(0, 4) }, (_, index) => ({
      id: `${partition}/${sequenceNumber}/${index}`,
      key: random.chance(0.1) ? undefined : `key-${random.between(1, keyCount)}`,
      fate: random.chance(0.8) ? 'deliver' : random.pick(['drop', 'drop', 'reject']),
      padding: 'é'.repeat(random.between(0, random.chance(0.1) ? 900 : 20)),
    }));
    const bytes = Buffer.from(JSON.stringify({ records }));
    const event = { partition, sequenceNumber, records, bytes, byteLength: bytes.length * SCALE };
    this.logs[partition].push(event);
    this.#world.checker.published(event);
    this.#attached.get(String(partition))?.wake();
  }

  /** As a stranger's processor would. */
  takeLink(partitionId) {
    this.attach(partitionId, undefined);
  }

  attach(partitionId, link) {
    this.#attached.get(partitionId)?.fail(badWeather('partition-stolen'));
    this.#attached.set(partitionId, link);
  }

  clientFor(replica) {
    const ask = (serve) => this.#world.weather.request('hub', replica, serve);
    return {
      partitionIds: () => ask(() => this.logs.map((_, partition) => String(partition))),
      partitionRange: (partitionId) =>
        ask(() => {
          const sequenceNumber = this.logs[partitionId].length - 1;
          const last = { sequenceNumber, offset: offsetOf(sequenceNumber) };
          return { firstSequenceNumber: 0, last, lastEnqueuedTime: undefined };
        }),
      openReceiver: (partitionId, { offset, sequenceNumber }, listener) => {
        const after = offset === undefined ? sequenceNumber : sequenceNumberAt(offset);
        this.#world.checker.reading(replica.tenures.get(partitionId), partitionId, after);
        return new Link(this.#world, replica, partitionId, after, listener);
      },
      close: async () => {},
    };
  }
}

class Link {
  #state: 'attaching' | 'attached' | 'silent' | 'dead' = 'attaching';
  #freeBytes = 0;
  #timer;
  readonly #tenure;
  readonly #world;

  constructor(
    world,
    readonly replica,
    readonly partitionId,
    private after,
    private readonly listener,
  ) {
    this.#world = world;
    this.#tenure = replica.tenures.get(partitionId);
    world.hub.links.add(this);
    this.#soon(() => {
      if (!world.weather.isReachable('hub', replica)) return this.fail(badWeather('hub-unreachable'));
      this.#state = 'attached';
      world.hub.attach(partitionId, this);
      listener.opened();
      this.wake();
    });
  }

  request(freeBytes) {
    this.#freeBytes = freeBytes;
    this.wake();
  }

  async close() {
    this.#state = 'dead';
    clearTimeout(this.#timer);
    this.#world.hub.links.delete(this);
  }

  wake() {
    const hasBacklog = this.after + 1 < this.#world.hub.logs[this.partitionId].length;
    if (this.#state !== 'attached' || this.#timer || this.#freeBytes <= 0 || !hasBacklog) return;
    this.#soon(() => this.#deliver());
  }

  /** The news takes time to arrive, and never does over a link that has gone silent. */
  fail(error) {
    if (this.#state === 'dead' || this.#state === 'silent') return;
    this.#state = 'dead';
    this.#soon(() => {
      if (error.code === 'partition-stolen') this.replica.lose(this.#tenure);
      this.listener.failed(error);
    });
  }

  #deliver() {
    const { weather, random, hub } = this.#world;
    if (weather.strikes('detached link') || weather.isDown('hub')) return this.fail(badWeather('link-detached'));
    if (weather.strikes('silent link') || !weather.isReachable('hub', this.replica)) {
      this.#state = 'silent';
      return;
    }
    // Credit that was given cannot be taken back, so one event comes even if the request has fallen to nothing.
    const overshoots = weather.strikes('overshoot');
    const events = [];
    const waiting = hub.logs[this.partitionId].slice(this.after + 1);
    for (const event of waiting.slice(0, random.between(1, MAX_OVERSHOOT_EVENTS))) {
      events.push(hubEvent(event, this.#tenure));
      this.after = event.sequenceNumber;
      this.#freeBytes -= event.byteLength;
      if (this.#freeBytes <= 0 && !overshoots) break;
    }
    this.listener.events(events);
    this.wake();
  }

  #soon(act) {
    clearTimeout(this.#timer);
    this.#timer = later(this.#world.weather.latencyMs(), () => {
      this.#timer = undefined;
      act();
    });
  }
}

/** The tenure rides along, so that a sink can tell under which one a record was read. */
function hubEvent({ partition, sequenceNumber, bytes, byteLength }, tenure) {
  return {
    value: new Payload(Buffer.from(bytes)),
    byteLength,
    hub: 'in',
    partitionId: String(partition),
    sequenceNumber,
    offset: offsetOf(sequenceNumber),
    enqueuedTime: new Date(Date.now()),
    partitionKey: undefined,
    properties: { tenure },
    systemProperties: {},
  };
}
