import { MAX_EVENT_BYTES } from './hub.js';

export const STALL_TIMEOUT_MS = 10_000;
/** The watchdog's period twice over, and the slowest request that the weather makes. */
export const MAX_SILENCE_MS = 2 * STALL_TIMEOUT_MS + 30_000;

/** One replica's hold on one partition, from its assignment until the replica knows that it is over. */
export class Tenure {
  /** `closed` by a `retry()` above the last step, which still delivers what it was given. */
  state: 'held' | 'ending' | 'over' | 'closed' = 'held';
  /** The last event admitted, once a link has been opened. */
  through: number | undefined;
  /** By event: the records of each admitted event that no sink has confirmed. */
  readonly unconfirmed = new Map();
  heldBytes = 0;
  isRecalled = false;
  /** A commit that began in time asks who owns the partition before it writes, and a run may end meanwhile. */
  isCommitting = false;
  /** The group knows that it is no longer ours. */
  isTaken = false;

  constructor(
    public activeAt,
    readonly hadCheckpoint,
  ) {}
}

/** Holds the promises against what the hub, the store and the sinks saw, and not against rxhub's own books. */
export class Checker {
  /** The first broken promise. Kept, not thrown, since rxhub would catch a throw and call it a failed send. */
  violation: string | undefined;
  repeats = 0;
  readonly #records = new Map();
  /** By partition and key: the records that have yet to arrive, in order. */
  readonly #expected = new Map();

  constructor(readonly world) {}

  require(condition, promise, detail = () => '') {
    if (!condition) this.violation ??= `${promise}: ${detail()}`;
  }

  published(event) {
    for (const record of event.records) {
      const line = record.key && record.fate === 'deliver' ? `${record.id.split('/', 2)} ${record.key}` : undefined;
      const { id, fate } = record;
      const entry = { id, fate, text: JSON.stringify(record), event, line, isDone: fate === 'drop', hasArrived: false };
      this.#records.set(id, entry);
      if (line && !this.#expected.has(line)) this.#expected.set(line, []);
      this.#expected.get(line)?.push(entry);
    }
  }

  /** With `latest`, all is owed from wherever a partition is first read. */
  reading(tenure, log, after) {
    const { startPosition, hub } = this.world;
    log.floor ??= startPosition === 'latest' ? after : -1;
    const startsOver = after === -1 && tenure.hadCheckpoint && startPosition === 'earliest';
    const goesOn = (after === (tenure.through ?? after) && !startsOver) || (after === -1 && hub.generation > 0);
    this.require(goesOn, 'goes on where it was', () => `${log.partitionId}/${after} for ${tenure.through}`);
    tenure.through = after;
  }

  admitted({ partitionId, sequenceNumber, properties }) {
    const { tenure, event } = properties.readUnder();
    const { byteLength, records } = event;
    const expected = tenure.through + 1;
    this.require(
      sequenceNumber === expected,
      'reads in order',
      () => `${partitionId}/${sequenceNumber} for ${expected}`,
    );
    tenure.through = sequenceNumber;
    tenure.activeAt = this.world.clock.now();
    const kept = records.filter(({ fate }) => fate !== 'drop');
    if (kept.length === 0) return;
    // A tenure reads an event twice if it learns late that the hub was made anew.
    if (!tenure.unconfirmed.has(event)) tenure.heldBytes += byteLength;
    tenure.unconfirmed.set(event, new Set(kept.map(({ id }) => id)));
  }

  /** What a sink is to know of a record or a dead letter. */
  read({ value }) {
    const text = value.bytes.toString();
    const { id, fate } = JSON.parse(text);
    return { id, fate, text };
  }

  sending({ id, tenure }) {
    this.require(tenure?.state !== 'over', 'no send after a loss', () => id);
  }

  arrived({ id, text }, fate) {
    const entry = this.#records.get(id);
    this.require(entry.text === text && entry.fate === fate, 'exact data', () => `${text} came to ${fate}`);
    if (entry.hasArrived) {
      this.repeats += 1;
      return;
    }
    entry.hasArrived = true;
    const isOwed = ({ event }) => event.sequenceNumber > (event.log.floor ?? -1);
    if (!entry.line || !isOwed(entry)) return;
    const waiting = this.#expected.get(entry.line);
    const first = waiting.splice(0, waiting.findIndex(isOwed) + 1).at(-1);
    this.require(first === entry, 'order', () => `${id} arrived before ${first.id}`);
  }

  confirmed({ id, tenure }) {
    const entry = this.#records.get(id);
    const { event } = entry;
    entry.isDone = true;
    tenure.activeAt = this.world.clock.now();
    const waiting = tenure.unconfirmed.get(event);
    if (!waiting?.delete(id) || waiting.size > 0) return;
    tenure.unconfirmed.delete(event);
    tenure.heldBytes -= event.byteLength;
  }

  checkpointing(replica, log, { partitionId, sequenceNumber }) {
    const where = () => `${replica.name} wrote ${partitionId}/${sequenceNumber}`;
    const tenure = replica.tenures.get(partitionId);
    const isFinishing = tenure?.isCommitting && !tenure.isTaken;
    this.require(tenure?.state !== 'over' || isFinishing, 'no checkpoint after a loss', where);
    if (!log || (log.floor === undefined && this.world.startPosition === 'latest')) return;
    const finished = this.finishedThrough(log);
    this.require(sequenceNumber <= finished, 'no loss', () => `${where()}, and event ${finished + 1} is not done`);
  }

  finishedThrough(log) {
    let through = log.finishedThrough ?? log.floor ?? -1;
    while (log.events[through + 1]?.records.every(({ id }) => this.#records.get(id).isDone)) through += 1;
    if (log.floor !== undefined) log.finishedThrough = through;
    return through;
  }

  afterStep(replica) {
    const { counts } = replica.tally;
    const { made, delivered, dropped, rejected, inFlight, abandoned } = counts;
    const addsUp = made === delivered + dropped + rejected + inFlight + abandoned && inFlight >= 0;
    const isBacked = delivered <= replica.confirmed.deliver && rejected <= replica.confirmed.reject;
    this.require(addsUp && isBacked, 'counts add up', () => JSON.stringify([counts, replica.confirmed]));

    let heldBytes = 0;
    for (const [partitionId, tenure] of replica.tenures) {
      if (tenure.state !== 'held') continue;
      heldBytes += tenure.heldBytes;
      const isIdle = tenure.heldBytes === 0 && tenure.through === this.world.hub.logs[partitionId].last;
      if (isIdle || replica.isDraining || tenure.isRecalled) tenure.activeAt = this.world.clock.now();
      const isSilent = this.world.clock.now() - Math.max(tenure.activeAt, replica.explainedAt) > MAX_SILENCE_MS;
      this.require(!isSilent, 'no silent stall', () => `${replica.name} on partition ${partitionId}`);
    }
    this.require(
      heldBytes <= replica.maxBufferBytes + 2 * MAX_EVENT_BYTES,
      'bounded memory',
      () => `${heldBytes} bytes`,
    );
  }
}
