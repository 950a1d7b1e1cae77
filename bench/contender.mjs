import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PEERS } from './peers.mjs';
import { RelayProcess } from './relay-process.mjs';
import { figuresOf } from './statistics.mjs';

const TRICKLE_SECONDS = 3;
/** For the confirmations and the garbage collection that follow a run's last record. */
const AFTERMATH_MS = 200;
/** V8 collects garbage a few times in the first seconds of a silence, and then no more. */
const IDLE_SETTLE_MS = 30_000;
/** Long enough to hold the slowest of the timers that rxhub runs while idle. */
const IDLE_MS = 10_000;

/** One row of a workload: a relay's process, its own pair of hubs, and what has been measured of it. */
export class Contender {
  #stage;
  #options;
  #job;
  #command;
  #lastCpuUs;
  /** The laps of each round so far. */
  #rounds = [];

  constructor(stage, options, workload, row) {
    this.#stage = stage;
    this.#options = options;
    this.settings = { ...workload.settings, lingerMs: options.lingerMs, scale: options.scale, ...row.settings };
    this.id = `${workload.name}.${row.name}`;
    this.peer = PEERS[row.peer];
    this.result = { name: row.name, peer: row.peer, title: row.title, state: 'measured', warmUps: [], runs: [] };
  }

  /** Runs a step, unless an earlier one failed. A failure ends this row, and discards its figures. */
  async attempt(step) {
    if (this.result.state !== 'measured') return;
    try {
      await step(this);
    } catch (error) {
      await this.close();
      const reason = [error.message, this.relay?.stderr].filter(Boolean).join('\n');
      Object.assign(this.result, { state: 'failed', reason, runs: [] });
    }
  }

  /** `hubs` are the user's own, if any. */
  async start(hubs) {
    const { command, missing } = await this.peer.prepare({ ...this.#options, ...this.settings });
    if (missing) {
      Object.assign(this.result, { state: 'not run', reason: missing });
      return;
    }
    const venue = this.peer.venue ?? (hubs ? 'namespace' : this.settings.protocol);
    const address = await this.open(venue, hubs);
    this.folder = mkdtempSync(join(tmpdir(), 'rxhub-bench-'));
    this.#command = command;
    this.#job = { ...this.settings, ...address, folder: this.folder };
    this.launch();
    this.#lastCpuUs = await this.relay.ask();
  }

  /** Resolves to what its relay needs to reach its hubs. */
  open(venue, hubs) {
    return this.call('open', venue, { ...this.settings, ...hubs });
  }

  /** A new process finds in `folder` whatever state the last one left. */
  launch() {
    this.relay = new RelayProcess(this.#command, this.#job);
  }

  get warmUps() {
    const { maxWarmUps = Number.POSITIVE_INFINITY } = this.settings;
    return Math.min(maxWarmUps, this.#options.warmUps * (this.peer.warmUpFactor ?? 1));
  }

  async warmUp() {
    for (let run = 0; run < this.warmUps; run++) {
      this.result.warmUps.push(figuresOf([await this.#clear(this.settings.records)]));
    }
    await this.startProfile();
  }

  async startProfile() {
    if (this.#isProfiled()) await this.relay.ask('start-profile');
  }

  async saveProfile() {
    if (!this.#isProfiled()) return;
    this.result.profile = join(this.#options.profile, `${this.id}.cpuprofile`);
    await this.relay.ask(`save-profile ${this.result.profile}`);
  }

  async backlog(round) {
    const { records, backlogFactor = 1 } = this.settings;
    this.#rounds[round] = [...(this.#rounds[round] ?? []), await this.#clear(records * backlogFactor)];
    this.result.runs = this.#rounds.map(figuresOf);
  }

  async latency() {
    const { perSecond } = this.settings;
    await this.call('trickle', this.scaled(perSecond * TRICKLE_SECONDS), perSecond);
    await this.relay.whileAlive(this.call('finish'));
    const { delaysMs } = await this.call('inspect');
    this.result.runs.push({ delaysMs });
  }

  async idle() {
    await sleep(this.scaled(IDLE_SETTLE_MS));
    const [cpuBeforeUs, startMs] = [await this.relay.ask(), performance.now()];
    await sleep(this.scaled(IDLE_MS));
    const coreShare = ((await this.relay.ask()) - cpuBeforeUs) / 1000 / (performance.now() - startMs);
    // A relay that had stopped listening would idle very well.
    await this.#clear(this.settings.records);
    this.result.runs.push({ coreShare });
  }

  async conclude() {
    await this.call('checkNoMore');
    if (this.settings.tracing) await this.#weighExports();
    await this.saveProfile();
    this.result.stderr = this.relay.stderr;
  }

  async close() {
    await this.relay?.close();
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
    await this.call('close');
  }

  /** One lap: a backlog appears, the relay clears it, and the output is verified. */
  async #clear(size) {
    const { recordBytes, tracing, propagate, countsGaps } = this.settings;
    const cpuBeforeUs = await this.relay.ask();
    const gapCpuUs = countsGaps ? cpuBeforeUs - this.#lastCpuUs : 0;
    const records = await this.relay.frozen(() => this.call('load', this.scaled(size)));
    const startMs = performance.now();
    const hubCpuUs = await this.relay.whileAlive(this.call('finish'));
    const elapsedMs = performance.now() - startMs;
    const busyUs = (await this.relay.ask()) - cpuBeforeUs;
    await sleep(this.scaled(AFTERMATH_MS));
    this.#lastCpuUs = await this.relay.ask();
    const cpuUs = this.#lastCpuUs - cpuBeforeUs;

    const { tracedEvents, storedBytes } = await this.call('inspect');
    if (tracing && tracedEvents !== (propagate ? records : 0)) {
      throw new Error(`${tracedEvents} of ${records} events carry a trace context.`);
    }
    const [bytes, peakBytes] = [records * recordBytes, this.relay.peakBytes()];
    return { records, bytes, elapsedMs, cpuUs: cpuUs + gapCpuUs, busyUs, hubCpuUs, peakBytes, storedBytes };
  }

  /** Without this, tracing that had silently failed to start would cost nothing. */
  async #weighExports() {
    await this.relay.ask('flush');
    const bytes = await this.call('exportedBytes');
    if (bytes === 0) throw new Error('No span reached the collector.');
    const { warmUps, runs } = this.result;
    this.result.otlpBytesPerRecord = bytes / [...warmUps, ...runs].reduce((sum, { records }) => sum + records, 0);
  }

  #isProfiled() {
    return this.#options.profile !== undefined && this.result.peer === 'rxhub';
  }

  scaled(size) {
    return Math.ceil(size * this.#options.scale);
  }

  call(name, ...args) {
    return this.#stage.call(name, this.id, ...args);
  }
}
