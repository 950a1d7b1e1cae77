import type { HubEvent } from '../engine/reading/transport.js';
import type { Reader, Run } from '../engine/run.js';
import { restore } from '../engine/state/restore.js';
import { StateCommitter } from '../engine/state/state-committer.js';
import type { States } from '../engine/state/states.js';
import { type StateStore, WHOLE_HUB } from '../engine/state/store.js';
import type { Timeline } from '../engine/state/timeline.js';
import type { PartitionSnapshot } from '../engine/status.js';
import type { Tenure } from '../engine/tracking/tenure.js';
import type { Payload } from '../records/payload.js';
import { RxhubError } from '../support/errors.js';

/** A hub of one partition, with its state, as they are from one run to the next. */
export interface KeptLog {
  readonly events: HubEvent<Payload>[];
  readonly store: StateStore;
  /** No event that is yet to come is earlier. */
  time: number;
  /** As in a process that dies just before each. */
  losesCommits: boolean;
}

const PARTITION_ID = '0';

/** Loads the state, admits the events that it lacks, moves its clock to the log's time, and ends the input there. */
export class KeptLogReader implements Reader {
  readonly #tenure: Tenure;
  #timeline: Timeline | undefined;
  #committer: StateCommitter | undefined;

  constructor(
    private readonly run: Run<Payload>,
    private readonly log: KeptLog,
  ) {
    this.#tenure = run.beginTenure(PARTITION_ID);
  }

  start(): void {
    const { run } = this;
    if (!run.states) {
      const cure = 'Test a pipeline that has none with fromEvents().';
      throw new RxhubError('invalid-option', 'testPipeline needs a pipeline with a stateful step.', { cure });
    }
    run.tell({ type: 'started' });
    this.#read(run.states).then(
      () => run.tell({ type: 'inputEnded' }),
      (error: unknown) => run.fail(error),
    );
  }

  async drain(): Promise<undefined> {
    await Promise.all([this.#tenure.drain(), this.#timeline?.drain()]);
    await this.#committer?.flush();
  }

  async stop(): Promise<void> {
    await this.#committer?.stop();
  }

  partitions(): PartitionSnapshot[] {
    return [this.#tenure.snapshot('reading')];
  }

  async #read(states: States): Promise<void> {
    const { run, log } = this;
    const fence = await log.store.fence(WHOLE_HUB, async () => {});
    if (run.isStopped) return fence.close();
    const committer = new StateCommitter(run, fence, {
      intervalMs: 0,
      protocol: undefined,
      trace: async (_positions, write) => (log.losesCommits ? undefined : write()),
      committed: () => {},
      failed: (error) => run.fail(error),
    });
    const timeline = states.begin({ partitionId: PARTITION_ID, hasClock: true, cuts: committer, wake: () => {} });
    this.#committer = committer;
    this.#timeline = timeline;
    this.#tenure.line = timeline;
    await restore(states, timeline, fence, new Map());
    const { sequenceNumber: storedThrough = -1 } = committer.resume(PARTITION_ID, undefined) ?? {};
    for (const event of log.events.slice(storedThrough + 1)) {
      run.admit(this.#tenure, event, timeline.enter(event.enqueuedTime.getTime(), event.byteLength));
      committer.moveTo(PARTITION_ID, event, undefined);
    }
    timeline.tick(log.time);
  }
}
