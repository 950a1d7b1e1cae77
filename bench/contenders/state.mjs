import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Contender } from './steady.mjs';

/** Many times what a compaction takes between two of its files. */
const REST_MS = 1000;

/** A row that measures what a large state costs: in bytes written, in pauses, at a restart, and in memory. */
export class StateContender extends Contender {
  #published = 0;
  /** Of the process that made the state. The first round answers for it. */
  #filling;

  get warmUps() {
    return 1;
  }

  async warmUp() {
    this.launch();
    await this.#publish(this.settings.keys);
    await this.#awaitCommit();
    this.#filling = await this.#strain();
  }

  /** Each round profiles the process that it starts. */
  startProfile() {}

  /** A crash and a restart, then a commit of a few keys, and then a change to every key, which checks each. */
  async measure(round) {
    const { keys, changedKeys } = this.settings;
    const restartMs = await this.#restart();
    await super.startProfile();

    const before = await filesAtRest(this.folder);
    const changed = await this.#publish(changedKeys);
    await this.#awaitCommit();
    const commitBytes = bytesAdded(before, filesIn(this.folder));

    const all = await this.#publish(keys);
    await this.#awaitCommit();
    const timers = await this.relay.ask('timers');
    if (timers !== all) throw new Error(`${timers} timers are set, for ${all} keys.`);

    const actorBytes = await this.relay.ask('actor-bytes');
    const strains = [await this.#strain(), ...(round === 0 ? [this.#filling] : [])];
    return {
      commitBytes,
      changedBytes: changed * actorBytes,
      allBytes: all * actorBytes,
      restartMs,
      longestPauseMs: Math.max(...strains.map(({ longestPauseMs }) => longestPauseMs)),
      peakMib: Math.max(...strains.map(({ peakMib }) => peakMib)),
    };
  }

  /** Resolves to the time from starting a process to the first record that reaches an actor. */
  async #restart() {
    await this.relay.close();
    await this.#publish(this.settings.changedKeys);
    const startMs = performance.now();
    this.launch();
    await this.relay.ask('await-reading');
    const restartMs = performance.now() - startMs;
    await this.#awaitCommit();
    return restartMs;
  }

  /** One reading for each of the next `keys` devices. */
  async #publish(keys) {
    const count = await this.call('load', this.scaled(keys));
    this.#published += count;
    return count;
  }

  async #awaitCommit() {
    await this.relay.ask(`await-commit ${this.#published}`);
    await this.call('forget');
  }

  async #strain() {
    const longestPauseMs = (await this.relay.ask('longest-pause-ns')) / 1e6;
    return { longestPauseMs, peakMib: this.relay.peakBytes() / 2 ** 20 };
  }
}

/** Sizes, by path and inode, so that a file that was replaced counts as new. */
function filesIn(folder) {
  const sizes = new Map();
  for (const name of readdirSync(folder, { recursive: true })) {
    const stats = statSync(join(folder, name), { throwIfNoEntry: false });
    if (stats?.isFile()) sizes.set(`${name} ${stats.ino}`, stats.size);
  }
  return sizes;
}

/** Waits out any compaction, whose bytes would be taken for the next commit's. */
async function filesAtRest(folder) {
  for (;;) {
    const files = filesIn(folder);
    await sleep(REST_MS);
    if (isDeepStrictEqual(files, filesIn(folder))) return files;
  }
}

const bytesAdded = (before, after) =>
  [...after].reduce((sum, [file, size]) => sum + Math.max(0, size - (before.get(file) ?? 0)), 0);
