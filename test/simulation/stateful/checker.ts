import { isDeepStrictEqual } from 'node:util';
import { decodeState } from '../../../src/records/state-codec.js';
import { Checker, MAX_SILENCE_MS } from '../checker.js';
import { itemOf } from './items.js';
import { foldLog } from './model.js';
import { ROLL_STEP } from './pipeline.js';

const show = (value) => JSON.stringify(value);

/** Holds stored state and outputs against a plain fold of the hub's log. */
export class StateChecker extends Checker {
  /** Results may no longer depend on the log alone, so only what no timer touches is checked. */
  isRelaxed = false;
  /** The text of each output and dead letter that has arrived, by `origin.id`. */
  readonly outputs = new Map();
  readonly #ids = new Map();
  readonly #confirmed = new Set();
  /** By unit: what its last write left. */
  readonly #stored = new Map();
  /** By log: the furthest event that stored state has had. */
  readonly #storedThrough = new Map();
  readonly #reread = new Set();

  /** A link that attaches just as the hub is made anew reads the new hub, which is read again once that is known. */
  fellBack({ partitionId, position }) {
    const log = this.world.hub.logAt(partitionId, position.offset);
    if (log?.generation > 0) this.#reread.add(log);
  }

  /** It takes the hub's time from the wall clock, and may have no fresh event to correct that by. */
  runBegins() {
    if (this.world.clock.skewMs > 0) this.relax();
  }

  relax() {
    this.isRelaxed = true;
  }

  active(replica) {
    replica.activeAt = this.world.clock.now();
  }

  published() {}

  // Where a link begins is judged by the state that comes of it.
  reading() {}

  admitted(_origin, replica) {
    this.active(replica);
  }

  read({ value, key = value.key, origin }) {
    const item = itemOf(value);
    const text = this.#textOf(this.#unitOf(origin.partitionId), { time: origin.enqueuedTime.getTime(), key, item });
    return { id: origin.id, text, fate: item.n % 9 === 0 ? 'reject' : 'deliver' };
  }

  arrived({ id, text }) {
    if (this.outputs.has(id)) this.repeats += 1;
    const [firstText = text, firstId = id] = [this.outputs.get(id), this.#ids.get(text)];
    const isSame = firstText === text && firstId === id;
    this.require(isSame || this.isRelaxed, 'a repeat is the same', () => `${id} ${text} after ${firstId} ${firstText}`);
    this.outputs.set(id, text);
    this.#ids.set(text, id);
  }

  confirmed({ text }, replica) {
    this.#confirmed.add(text);
    this.active(replica);
  }

  checkpointing(replica, log, { partitionId, sequenceNumber }) {
    const where = () => `${replica.name} wrote ${partitionId}/${sequenceNumber}`;
    this.require(!log || sequenceNumber <= this.finishedThrough(log), 'the checkpoint follows the state', where);
  }

  finishedThrough(log) {
    return this.#storedThrough.get(log) ?? -1;
  }

  /** A write of the unit's head has landed. */
  stored(unit, header, actors, replica) {
    const { hub, startPosition } = this.world;
    const before = this.#stored.get(unit);
    this.#stored.set(unit, { header, actors, replica });
    if (!header || isDeepStrictEqual([before.header, before.actors], [header, actors])) return;
    // An owner's first write is its fence, which changes nothing.
    this.require(before.replica === replica, 'the fence holds', () => `${replica.name} after ${before.replica.name}`);
    this.world.trace(`${replica.name} stored ${unit}: ${header.positions.map(({ offset }) => offset)}`);
    this.active(replica);
    const events = header.positions.flatMap(({ partitionId, offset, sequenceNumber }) => {
      const log = hub.logAt(partitionId, offset) ?? hub.logs[partitionId];
      const goesOn = sequenceNumber >= this.finishedThrough(log) || hub.generation > 0;
      this.require(
        goesOn,
        'state never goes back',
        () => `${replica.name} moved ${partitionId} back to ${sequenceNumber}`,
      );
      this.#storedThrough.set(log, Math.max(sequenceNumber, this.finishedThrough(log)));
      // With `latest`, a partition's start is stored before it is read.
      log.floor ??= startPosition === 'latest' ? sequenceNumber : -1;
      return log.events.slice(log.floor + 1, sequenceNumber + 1);
    });
    if (this.isRelaxed) this.#requireRoll(unit, events, actors);
    else this.#requireFold(unit, events, header, actors);
  }

  get pendingTimer() {
    const actor = [...this.#stored.values()].flatMap(({ actors }) => actors).find(({ timers }) => timers.length > 0);
    return actor && `the timers of ${show(actor)} have not fired`;
  }

  /** Call once all is stored, and every timer has fired. */
  requireExactOutputs() {
    const { hub, pipeline } = this.world;
    const owed = new Set();
    for (const unit of new Set(hub.logs.map(({ partitionId }) => this.#unitOf(partitionId)))) {
      const events = this.#logsOf(unit).flatMap(({ events, floor = -1 }) => events.slice(floor + 1));
      for (const output of foldLog(pipeline, events, () => Number.POSITIVE_INFINITY).made)
        owed.add(this.#textOf(unit, output));
    }
    for (const text of owed) this.require(this.#ids.has(text), 'exact outputs', () => `${text} never came`);
    for (const [text, id] of this.#ids) this.require(owed.has(text), 'exact outputs', () => `${id} ${text} is wrong`);
  }

  afterStep(replica) {
    const { hub, clock } = this.world;
    const { made, delivered, dropped, rejected, inFlight, abandoned } = replica.tally.counts;
    const addsUp = made === delivered + dropped + rejected + inFlight + abandoned && inFlight >= 0;
    this.require(addsUp, 'counts add up', () => show(replica.tally.counts));

    const held = [...replica.tenures].filter(([, { state }]) => state !== 'over');
    if (held.length === 0) this.#requireEmptyHanded(replica);
    const hasBacklog = ([id, { state }]) => state === 'held' && this.finishedThrough(hub.logs[id]) < hub.logs[id].last;
    if (!held.some(hasBacklog) || replica.isDraining || replica.isPaused) this.active(replica);
    const since = Math.max(replica.activeAt, replica.explainedAt, ...held.map(([, { activeAt }]) => activeAt));
    if (clock.now() - since <= MAX_SILENCE_MS) return;
    // With only part of the hub, it stands by or says what it waits for.
    const { source, name } = replica;
    const isWaiting = source.health().problems.some((text) => text.includes('reading waits for partitions'));
    this.require(isWaiting || source.snapshot().partitions.length === 0, 'no silent stall', () => name);
  }

  #requireEmptyHanded(replica) {
    const hasLink = [...this.world.hub.links].some((link) => link.replica === replica);
    const hasState = !replica.isDraining && replica.source.snapshot().steps.some(({ keys }) => keys > 0);
    this.require(
      !hasLink && !hasState,
      'a stand-by holds nothing',
      () => `${replica.name} ${show({ hasLink, hasState })}`,
    );
  }

  #requireFold(unit, events, header, actors) {
    const { pipeline } = this.world;
    const clockOf = (name) => header.steps.find((step) => step.name === name)?.clock ?? Number.NEGATIVE_INFINITY;
    const { folds, made } = foldLog(pipeline, events, clockOf);
    for (const [index, { name, initial }] of pipeline.entries()) {
      if (!name) continue;
      const stored = new Map(actors.filter(({ step }) => step === name).map((actor) => [actor.key, decoded(actor)]));
      const { actors: folded, clock } = folds[index];
      for (const key of new Set([...stored.keys(), ...folded.keys()])) {
        // Whether a call that failed leaves an actor that has nothing to remember is no concern of the user's.
        const [is, ought] = [stored, folded].map((all) => ({
          state: all.get(key)?.state ?? initial,
          timers: all.get(key)?.timers ?? {},
        }));
        const detail = () => `"${name}" has ${show(is)} for ${key}, not ${show(ought)}`;
        this.require(isDeepStrictEqual(is, ought), 'exact state', detail);
      }
      this.require(clockOf(name) === clock, 'exact state', () => `"${name}" is at ${clockOf(name)}, not ${clock}`);
    }
    this.#requireDelivered(unit, made);
  }

  #requireDelivered(unit, made) {
    const owed = made.map((output) => this.#textOf(unit, output)).find((text) => !this.#confirmed.has(text));
    this.require(!owed, 'delivery before the commit', () => owed);
  }

  /** Each record up to the stored positions counts once, and no later one does. */
  #requireRoll(unit, events, actors) {
    const { hub, pipeline } = this.world;
    const roll = actors.filter(({ step }) => step === ROLL_STEP).flatMap((actor) => decoded(actor).state);
    const owed = events.flatMap(({ records }) => records.filter(({ key, fate }) => key && fate !== 'drop'));
    const missed = owed.find(({ id }) => !roll.includes(id));
    this.require(!missed, 'exact state', () => `${missed.id} is missed`);
    // How much was read of a hub that is gone is not stored.
    const isJudged = (log) => !this.#reread.has(log);
    const counted = hub.logs
      .filter(isJudged)
      .flatMap((log) => roll.filter((id) => id.startsWith(`${log.generation}/${log.partitionId}/`)));
    const extra = counted.find((id, index) => counted.indexOf(id) < index || !owed.some((record) => record.id === id));
    this.require(!extra, 'exact state', () => `${extra} counts twice, or too soon`);
    const isOnlyRoll = pipeline.every(({ name = ROLL_STEP }) => name === ROLL_STEP);
    if (isOnlyRoll) this.#requireDelivered(unit, foldLog(pipeline, events, () => 0).made);
  }

  #unitOf(partitionId) {
    return this.world.scope === 'hub' ? 'hub' : partitionId;
  }

  #logsOf(unit) {
    return this.world.hub.logs.filter(({ partitionId }) => this.#unitOf(partitionId) === unit);
  }

  #textOf(unit, { time, key, item: { id, at, n } }) {
    return `${unit} ${time} ${key} ${id} ${at} ${n}`;
  }
}

function decoded({ state, timers }) {
  return { state: decodeState(state), timers: Object.fromEntries(timers) };
}
