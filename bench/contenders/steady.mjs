import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { missingForJava, PEERS } from '../peers.mjs';
import { RelayProcess } from '../relay-process.mjs';
import { figuresOf } from '../statistics.mjs';

/** For the confirmations and the garbage collection that follow a run's last record. */
const AFTERMATH_MS = 50;
/** Each turn begins with an unmeasured run of this share of its size. */
const LEAD_IN = 0.3;
/**
 * V8 discards the compiled code of a process that has waited eight seconds, even a frozen one. A lead-in that costs this
 * many times the cheapest warm-up shows it, and the relay then gets up to `REWARM_UPS` more.
 */
const COOLED = 2;
const REWARM_UPS = 3;

/**
 * One row of a workload: a relay's process, its own pair of hubs, and what has been measured of it. This one measures
 * how a warm process clears a backlog. The others replace `warmUp` and `measure`.
 */
export class Contender {
  #stage;
  #command;
  #lastCpuUs;

  constructor(stage, options, workload, row) {
    this.#stage = stage;
    this.options = options;
    const { lingerMs, scale, seed } = options;
    this.settings = { ...workload.settings, lingerMs, scale, seed, ...row.settings };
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
  async prepare(hubs) {
    const { command, missing } =
      this.settings.protocol === 'kafka' && missingForJava()
        ? { missing: `the broker ${missingForJava()}` }
        : await this.peer.prepare({ ...this.options, ...this.settings });
    if (missing) {
      Object.assign(this.result, { state: 'not run', reason: missing });
      return;
    }
    const address = await this.call('open', hubs ? 'namespace' : this.settings.protocol, { ...this.settings, ...hubs });
    this.folder = mkdtempSync(join(tmpdir(), 'rxhub-bench-'));
    this.#command = command;
    this.job = { ...this.settings, ...address, folder: this.folder };
  }

  /** A new process finds in `folder` whatever state the last one left. `flags` are for Node. */
  launch(flags = []) {
    this.relay = new RelayProcess(this.#command.toSpliced(1, 0, ...flags), this.job);
  }

  /** How many times `warmUp` is to be called. */
  get warmUps() {
    return this.options.warmUps ?? this.settings.warmUps ?? this.peer.warmUps;
  }

  async warmUp() {
    if (!this.relay) this.launch();
    this.result.warmUps.push(await this.verified(await this.clear(this.settings.records)));
  }

  /** Resolves to the figures of one round. */
  async measure() {
    const { records, backlogFactor = 1, countsGaps } = this.settings;
    if (!countsGaps) await this.#leadIn();
    return this.verified(await this.clear(records * backlogFactor));
  }

  async #leadIn() {
    const { cpuUs, records } = await this.clear(LEAD_IN * this.settings.records);
    const warmUs = Math.min(...this.result.warmUps.map(({ cpuUsPerRecord }) => cpuUsPerRecord));
    if (cpuUs / records < COOLED * warmUs) return;
    for (let run = 0; run < Math.min(REWARM_UPS, this.warmUps - 1); run++) await this.warmUp();
  }

  async conclude() {
    if (this.settings.tracing) await this.#weighExports();
    await this.saveProfile();
    // A stateful pipeline rightly holds back its last events, until it has seen later ones in every partition.
    if (!this.settings.pipeline) await this.call('checkCommits');
    await this.call('checkNoMore');
    this.result.stderr = this.relay.stderr;
  }

  async close() {
    await this.relay?.close();
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
    await this.call('close');
  }

  /** A backlog appears, and the relay clears it. */
  clear(size) {
    return this.lap(async () => {
      // So that it meets the whole backlog at once.
      this.relay.freeze();
      const records = await this.call('load', this.scaled(size));
      this.relay.thaw();
      return { records, startMs: performance.now() };
    });
  }

  /** What it costs to deliver all that `feed` publishes. That resolves to how many `records`, and from what `startMs`. */
  async lap(feed) {
    const cpuBeforeUs = await this.relay.ask();
    const gapCpuUs = this.settings.countsGaps ? cpuBeforeUs - (this.#lastCpuUs ?? cpuBeforeUs) : 0;
    const { records, startMs } = await feed();
    const { hubCpuUs, elapsedMs, cpuUs } = await this.finish(startMs);
    await sleep(this.scaled(AFTERMATH_MS));
    this.#lastCpuUs = await this.relay.ask();
    const [busyUs, spentUs] = [cpuUs - cpuBeforeUs, this.#lastCpuUs - cpuBeforeUs];
    return { records, elapsedMs, cpuUs: spentUs + gapCpuUs, busyUs, hubCpuUs };
  }

  /** Waits for the last record. `cpuUs` is all that the process has used. */
  async finish(startMs) {
    const hubCpuUs = await this.relay.whileAlive(this.call('finish'));
    return { hubCpuUs, elapsedMs: performance.now() - startMs, cpuUs: await this.relay.ask() };
  }

  /** Resolves to the figures of `lap`, if all the output so far is right. */
  async verified(lap) {
    const { tracing, propagate } = this.settings;
    const peakBytes = this.relay.peakBytes();
    const { tracedEvents, ...findings } = await this.call('inspect');
    if (tracing && tracedEvents !== (propagate ? lap.records : 0)) {
      throw new Error(`${tracedEvents} of ${lap.records} events carry a trace context.`);
    }
    return { ...figuresOf({ ...lap, bytes: lap.records * this.job.recordBytes, peakBytes }), ...findings };
  }

  /** Where its profile goes, if it is to have one. */
  get profile() {
    const isProfiled = this.options.profile !== undefined && this.result.peer === 'rxhub';
    return isProfiled ? join(this.options.profile, `${this.id}.cpuprofile`) : undefined;
  }

  async startProfile() {
    if (this.profile) await this.relay.ask('start-profile');
  }

  async saveProfile() {
    if (this.profile) await this.relay.ask(`save-profile ${this.profile}`);
    this.result.profile = this.profile;
  }

  /** Without this, tracing that had silently failed to start would cost nothing. */
  async #weighExports() {
    await this.relay.ask('flush');
    const bytes = await this.call('exportedBytes');
    if (bytes === 0) throw new Error('No span reached the collector.');
    const { warmUps, runs } = this.result;
    this.result.otlpBytesPerRecord = bytes / [...warmUps, ...runs].reduce((sum, { records }) => sum + records, 0);
  }

  scaled(size) {
    return Math.ceil(size * this.options.scale);
  }

  call(name, ...args) {
    return this.#stage.call(name, this.id, ...args);
  }
}
