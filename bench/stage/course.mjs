import { setTimeout as sleep } from 'node:timers/promises';
import { tally } from '../statistics.mjs';
import { Readings, TimedReadings } from './readings.mjs';
import { Traffic } from './traffic.mjs';

const STALL_MS = 60_000;
const LOADS = { traffic: Traffic, readings: Readings, 'timed-readings': TimedReadings };

/**
 * One relay's input and output, and the runs that pass between them.
 *
 * A venue has `address` (what the relay connects to), `publish(messagesByPartition)`, `delivered()` (events, ever),
 * `take()` (an iterable of the output since the last call), `hubCpuUs()`, `pollMs`, `close()`, and `checkCommits()` if it keeps them.
 * A load has `unit`, `recordBytes`, `messages(range)`, `outputCount(range)` and `verify(range, events, isLabelled)`.
 */
export class Course {
  /** How many records have been published. */
  #published = 0;
  /** How many of those have been verified. */
  #verified = 0;
  /** How many events the output is to hold once the current run is over. */
  #due = 0;
  /** For the latest trickle, by the number of each message. */
  #sentAtMs = new Map();
  #isOpen = true;

  constructor(venue, shape) {
    this.isLabelled = shape.routing !== 'client';
    this.venue = venue;
    this.records = new LOADS[shape.load ?? 'traffic'](shape);
  }

  /** Publishes a backlog. Resolves to its size, which is a multiple of the load's unit. */
  async load(count) {
    const range = this.#begin(count);
    await this.venue.publish(this.records.messages(range));
    // Or the hub would collect the generator's garbage during the timed run.
    globalThis.gc();
    return range.count;
  }

  /** Publishes one message at a time, on a schedule that a slow relay cannot hold back. Resolves as `load` does. */
  async trickle(count, perSecond) {
    const range = this.#begin(count);
    const { unit } = this.records;
    // Or the hub would stop in mid-round to collect what the last verification left.
    globalThis.gc();
    const startMs = performance.now();
    for (let sent = 0; sent < range.count && this.#isOpen; sent += unit) {
      const earlyMs = startMs + (sent * 1000) / perSecond - performance.now();
      if (earlyMs > 0) await sleep(earlyMs);
      const messages = this.records.messages({ first: range.first + sent, count: unit });
      this.#sentAtMs.set((range.first + sent) / unit, Date.now());
      await this.venue.publish(messages);
    }
    return range.count;
  }

  /** Expects all that was ever published once more, from a relay that starts at the beginning. */
  rewind() {
    this.#verified = 0;
    this.#due += this.records.outputCount(this.#unverified);
  }

  /** Resolves once the output holds as many events as are due, to the CPU time that the hub took meanwhile. */
  async finish() {
    const cpuBeforeUs = this.venue.hubCpuUs();
    let progress = { missing: Number.POSITIVE_INFINITY };
    while (this.#isOpen) {
      const missing = this.#due - (await this.venue.delivered());
      if (missing <= 0) break;
      if (missing < progress.missing) progress = { missing, atMs: Date.now() };
      if (Date.now() - progress.atMs > STALL_MS) throw new Error(`Stalled with ${missing} events to go.`);
      await sleep(this.venue.pollMs);
    }
    return this.venue.hubCpuUs() - cpuBeforeUs;
  }

  /** Verifies the output of the runs since the last call, and resolves to what else it shows. */
  async inspect() {
    const findings = { events: 0, tracedEvents: 0, bytes: 0, delaysMs: [] };
    this.records.verify(this.#unverified, this.#noting(await this.venue.take(), findings), this.isLabelled);
    this.#verified = this.#published;
    const { events, tracedEvents, bytes, delaysMs } = findings;
    return { tracedEvents, storedBytes: bytes / events, delaysMs: tally(delaysMs) };
  }

  /** A late repeat shows in the next run's output, but the last run has no next. */
  async checkNoMore() {
    const extra = (await this.venue.delivered()) - this.#due;
    if (extra > 0) throw new Error(`${extra} events came after the last run was complete.`);
  }

  close() {
    this.#isOpen = false;
    return this.venue.close();
  }

  get #unverified() {
    return { first: this.#verified, count: this.#published - this.#verified };
  }

  #begin(count) {
    const { unit } = this.records;
    const range = { first: this.#published, count: Math.ceil(count / unit) * unit };
    this.#published += range.count;
    this.#due += this.records.outputCount(range);
    this.#sentAtMs.clear();
    return range;
  }

  *#noting(events, findings) {
    for (const event of events) {
      yield event;
      findings.events++;
      findings.bytes += event.storedBytes;
      if (event.isTraced) findings.tracedEvents++;
      const sentAtMs = this.#sentAtMs.size > 0 && this.#sentAtMs.get(this.records.messageOf(event.body));
      if (sentAtMs) findings.delaysMs.push(event.enqueuedTime - sentAtMs);
    }
  }
}
