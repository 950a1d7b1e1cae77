import { RxhubError } from '../../support/errors.js';
import { counted } from '../../support/units.js';
import type { StepSnapshot } from '../status.js';
import type { TenureEnd } from '../tracking/tenure.js';
import { HubTime } from './hub-time.js';
import {
  type StatefulStep,
  type StateLimit,
  type StepState,
  Timeline,
  type TimelineRun,
  type TimelineSettings,
} from './timeline.js';

const DEGRADED_FRACTION = 3 / 4;
const SIZE_CURE = 'Raise maxStateBytes, or keep less: set ttlMs, call stop(), or shorten the window.';

/** One run's stateful steps, and its timelines. */
export class States implements StateLimit {
  readonly hubTime: HubTime;
  /** They outlive the run, so that the state which it ended with can be asked for. */
  readonly #timelines: Set<Timeline> = new Set();
  readonly #announced: Set<string> = new Set();

  /** @param steps In the order of the pipe. */
  constructor(
    private readonly run: TimelineRun,
    readonly steps: readonly StatefulStep[],
    readonly maxBytes: number,
  ) {
    this.hubTime = new HubTime(run.clock);
  }

  /** How far the slowest clock is behind the hub's. Undefined until one has moved. */
  get clockLagMs(): number | undefined {
    const times = [...this.#timelines].filter(({ settings }) => settings.hasClock).map(({ time }) => time);
    const slowest = Math.min(...times.filter(Number.isFinite));
    return Number.isFinite(slowest) ? Math.max(0, Math.round(this.hubTime.now() - slowest)) : undefined;
  }

  /** For health. */
  get problem(): string | undefined {
    const share = this.#bytes / this.maxBytes;
    if (share < DEGRADED_FRACTION) return undefined;
    return `State fills ${Math.floor(100 * share)}% of maxStateBytes. ${this.#describeLargest()} ${SIZE_CURE}`;
  }

  requireDistinctNames(): void {
    const names = this.steps.map(({ definition }) => definition.name);
    const twin = names.find((name, index) => names.indexOf(name) < index);
    if (twin === undefined) return;
    const details = { setting: 'name', cure: 'State is stored by name, so give each its own.' };
    throw new RxhubError('state-name-taken', `Two stateful steps are named "${twin}".`, details);
  }

  begin(settings: TimelineSettings): Timeline {
    const timeline = new Timeline(this.run, this.steps, this, settings);
    this.#timelines.add(timeline);
    return timeline;
  }

  /** Its state is someone else's now, or is to be loaded again. */
  lose(timeline: Timeline): void {
    timeline.end('lost', 'partition lost');
    if (this.run.isReading) this.#timelines.delete(timeline);
  }

  end(how: TenureEnd, reason: string): void {
    for (const timeline of this.#timelines) timeline.end(how, reason);
  }

  check(): void {
    if (this.#bytes <= this.maxBytes) return;
    const problem = `State has passed maxStateBytes, which is ${this.maxBytes}. ${this.#describeLargest()}`;
    this.run.fail(new RxhubError('state-too-large', problem, { setting: 'maxStateBytes', cure: SIZE_CURE }));
  }

  /** Says once that a step has no stored state. That is worth a warning if events have been read before. */
  announceNew(name: string, hasRead: boolean): void {
    if (this.#announced.has(name)) return;
    this.#announced.add(name);
    const { logger, name: source } = this.run;
    const message = `"${name}" has no stored state, and starts empty.`;
    const fields = { source, type: 'newState', step: name };
    if (hasRead) logger.warn(fields, `${message} It will not see the events before the checkpoints.`);
    else logger.info(fields, message);
  }

  get(name: string, key: string): unknown {
    const level = this.steps.findIndex(({ definition }) => definition.name === name);
    if (level < 0) {
      const cure = `It has ${this.steps.map(({ definition }) => `"${definition.name}"`).join(', ')}.`;
      throw new RxhubError('invalid-option', `${this.run.name} has no stateful step named "${name}".`, { cure });
    }
    return this.#statesAt(level)
      .map((state) => state.get(key))
      .find((value) => value !== undefined);
  }

  snapshot(): StepSnapshot[] {
    return this.steps.map(({ definition: { name }, late }, level) => {
      const states = this.#statesAt(level);
      const total = (of: 'keys' | 'bytes' | 'timers'): number => states.reduce((sum, { size }) => sum + size[of], 0);
      return { name, keys: total('keys'), bytes: total('bytes'), timers: total('timers'), late };
    });
  }

  get #bytes(): number {
    return this.snapshot().reduce((sum, { bytes }) => sum + bytes, 0);
  }

  #statesAt(level: number): StepState[] {
    return [...this.#timelines].map(({ states }) => states[level] as StepState);
  }

  #describeLargest(): string {
    const { name, keys, bytes } = this.snapshot().reduce((a, b) => (b.bytes > a.bytes ? b : a));
    return `"${name}" keeps ${counted(bytes, 'byte')} for ${counted(keys, 'key')}.`;
  }
}
