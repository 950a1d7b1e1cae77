import { Payload } from '../../src/records/payload.js';
import { badWeather } from './weather.js';

export const MAX_EVENT_BYTES = 2 ** 20;
/** Events say that they are this many times their size, so that small ones fill budgets and inboxes. */
const SCALE = 128;
const MAX_OVERSHOOT_EVENTS = 12;
/** Enqueued times are this coarse, so that events tie with each other and with timers. */
export const GRAIN_MS = 250;

const offsetOf = ({ generation }, sequenceNumber) => (sequenceNumber < 0 ? '-1' : `${generation}:${sequenceNumber}:at`);

/** One partition of one hub. A hub that is made anew has new ones. */
class Log {
  /** Each has the `records` that it holds. */
  readonly events = [];
  /** The event after which delivery is owed, the last one of the finished prefix, and the furthest checkpoint. */
  floor: number | undefined;
  finishedThrough: number | undefined;
  checkpoint = -1;

  constructor(
    readonly generation,
    readonly partitionId,
  ) {}

  get last() {
    return this.events.length - 1;
  }
}

/** Partitioned logs with offsets that are not numbers, where the last link to attach detaches the one before. */
export class SimulatedHub {
  /** The logs of each hub that has had this name. */
  readonly generations = [[]];
  /** Opened, and not yet closed by their replica. */
  readonly links = new Set();
  readonly #attached = new Map();
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  get logs() {
    return this.generations.at(-1);
  }

  get generation() {
    return this.generations.length - 1;
  }

  /** Undefined for the offset before every event. */
  logAt(partitionId, offset) {
    return offset === '-1' ? undefined : this.generations[offset.split(':')[0]][partitionId];
  }

  addPartition() {
    this.logs.push(new Log(this.generation, String(this.logs.length)));
  }

  makeAnew() {
    this.generations.push(this.logs.map(({ generation, partitionId }) => new Log(generation + 1, partitionId)));
    for (const link of this.#attached.values()) link?.fail(badWeather('link-detached'));
  }

  publish(partitionId, keyCount) {
    const { random, clock } = this.#world;
    const log = this.logs[partitionId];
    const time = clock.trueTime() - (clock.trueTime() % GRAIN_MS);
    const sequenceNumber = log.events.length;
    const records = Array.from({ length: random.between(0, 4) }, (_, index) => ({
      id: `${log.generation}/${partitionId}/${sequenceNumber}/${index}`,
      key: random.chance(0.1) ? undefined : `key-${random.between(1, keyCount)}`,
      fate: random.chance(0.8) ? 'deliver' : random.pick(['drop', 'drop', 'reject']),
      at: time - GRAIN_MS * random.between(-4, 20),
      padding: 'é'.repeat(random.between(0, random.chance(0.1) ? 900 : 20)),
    }));
    const bytes = Buffer.from(JSON.stringify({ records }));
    const event = { log, sequenceNumber, time, records, bytes, byteLength: bytes.length * SCALE };
    log.events.push(event);
    this.#world.checker.published(event);
    this.#attached.get(partitionId)?.wake();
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
          const log = this.logs[partitionId];
          const sequenceNumber = this.#reportedEnd(log);
          const last = { sequenceNumber, offset: offsetOf(log, sequenceNumber) };
          return { firstSequenceNumber: 0, last, lastEnqueuedTime: undefined, hubCreatedAt: log.generation };
        }),
      openReceiver: (partitionId, cursor, listener) => new Link(this.#world, replica, partitionId, cursor, listener),
      close: async () => {},
    };
  }

  /** A reply that trails hides no event that is older than the margin, where the world has promised one. */
  #reportedEnd({ events, last }) {
    const { weather, random, clock, clockMarginMs = Number.POSITIVE_INFINITY } = this.#world;
    if (!weather.strikes('trailing reply')) return last;
    const lastOld = events.findLastIndex(({ time }) => time < clock.trueTime() - clockMarginMs);
    return Math.max(lastOld, last - random.between(1, 5));
  }
}

class Link {
  #state: 'attaching' | 'attached' | 'silent' | 'dead' = 'attaching';
  #freeBytes = 0;
  #timer;
  #log;
  #after;
  readonly #tenure;
  readonly #world;

  constructor(
    world,
    readonly replica,
    readonly partitionId,
    { offset, sequenceNumber },
    private readonly listener,
  ) {
    this.#world = world;
    this.#tenure = replica.tenures.get(partitionId);
    this.#after = offset === undefined ? sequenceNumber : Number(offset.split(':')[1] ?? offset);
    world.checker.reading(this.#tenure, world.hub.logs[partitionId], this.#after);
    world.hub.links.add(this);
    this.#soon(() => {
      if (!world.weather.isReachable('hub', replica)) return this.fail(badWeather('hub-unreachable'));
      this.#log = world.hub.logs[partitionId];
      const isOfThisHub = (world.hub.logAt(partitionId, offset ?? '-1') ?? this.#log) === this.#log;
      if (!isOfThisHub || this.#after > this.#log.last) return this.fail(badWeather('position-out-of-range'));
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
    this.#timer?.cancel();
    this.#world.hub.links.delete(this);
  }

  wake() {
    if (this.#state !== 'attached' || this.#timer || this.#freeBytes <= 0 || this.#after >= this.#log.last) return;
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
    const { weather, random } = this.#world;
    if (weather.strikes('detached link') || weather.isDown('hub')) return this.fail(badWeather('link-detached'));
    if (weather.strikes('silent link') || !weather.isReachable('hub', this.replica)) {
      this.#state = 'silent';
      return;
    }
    // Credit that was given cannot be taken back, so one event comes even if the request has fallen to nothing.
    const overshoots = weather.strikes('overshoot');
    const events = [];
    const waiting = this.#log.events.slice(this.#after + 1);
    for (const event of waiting.slice(0, random.between(1, MAX_OVERSHOOT_EVENTS))) {
      events.push(hubEvent(event, this.#tenure));
      this.#after = event.sequenceNumber;
      this.#freeBytes -= event.byteLength;
      if (this.#freeBytes <= 0 && !overshoots) break;
    }
    this.listener.events(events);
    this.wake();
  }

  #soon(act) {
    this.#timer?.cancel();
    this.#timer = this.replica.clock.later(this.#world.weather.latencyMs(), () => {
      this.#timer = undefined;
      act();
    });
  }
}

/** The tenure and the event ride along, so that a sink can tell under which one a record was read. */
function hubEvent(event, tenure) {
  const { log, sequenceNumber, time, bytes, byteLength } = event;
  return {
    value: new Payload(Buffer.from(bytes)),
    byteLength,
    hub: 'in',
    partitionId: log.partitionId,
    sequenceNumber,
    offset: offsetOf(log, sequenceNumber),
    enqueuedTime: new Date(time),
    partitionKey: undefined,
    properties: { readUnder: () => ({ tenure, event }) },
    systemProperties: {},
  };
}
