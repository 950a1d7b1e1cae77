import { rejectForThrow } from '../../engine/callbacks.js';
import type { Gate } from '../../engine/state/stretch.js';
import type { Timeline } from '../../engine/state/timeline.js';
import type { Delivery, SourceEvent } from '../../engine/tracking/delivery.js';
import { TrackedRecord } from '../../engine/tracking/record.js';
import type { Tenure } from '../../engine/tracking/tenure.js';
import { NO_PROPERTIES } from '../../support/properties.js';
import { memoryOf } from '../../support/size.js';
import { rejectAll } from '../async-step.js';
import type { Joint } from '../stage.js';
import { Numbering } from '../step.js';
import type { Call } from './call.js';
import type { ActorTimer } from './table.js';

/** Turns what one step's calls gave into records, and settles the records that they were given. */
export class Outlet<T, S> {
  readonly #numbering: Numbering = new Numbering();
  /** Its own, so that the results of a step above cannot use up its room. Made when a timer first gives any. */
  #tenure: Tenure | undefined;

  constructor(
    private readonly name: string,
    private readonly timeline: Timeline,
    private readonly joint: Joint<Delivery<unknown>>,
    private readonly onLate: () => void,
  ) {}

  /** What fills the budget may be waiting behind the timers, so with nothing under way there is always room. */
  hasRoomForTimers(onRoom: () => void): boolean {
    const tenure = this.#tenure;
    if (!tenure || tenure.inFlight === 0 || tenure.hasRoom) return true;
    tenure.seal();
    tenure.awaitRoom(onRoom);
    tenure.blockedSince = undefined;
    return false;
  }

  seal(): void {
    this.#tenure?.seal();
  }

  pass(record: TrackedRecord<T>, gate: Gate): void {
    if (record.isSettled) return;
    record.enter(this.timeline.ticket(gate, record.ticket?.time ?? 0)).emitTo(this.joint.subscriber);
  }

  /** @param gate The one below this step, of the stretch that the call belongs to. */
  give(call: Call<T, S>, gate: Gate): void {
    const { turn, failure } = call;
    const { fate, outputs } = turn;
    if (!call.record && !outputs && !failure) return;
    const record = call.record ?? this.#recordFor(call, gate);
    if (failure?.isAsync) rejectAll([record], failure.error);
    else if (failure) rejectForThrow(record, failure.error);
    else if (outputs) this.#emit(outputs, record, turn.key, gate);
    else if (fate === 'taken') record.ack();
    else if (fate === 'passed') this.pass(record as TrackedRecord<T>, gate);
    else if (fate === 'dropped') record.drop('filtered');
    else {
      this.onLate();
      record.upstream.tally.late++;
      record.reject(fate.late, { isLate: true });
    }
  }

  /** What stands for an event, where a timer has none. */
  eventFor({ key, timer, turn }: Call<T, S>): SourceEvent<unknown> {
    const { name } = timer as ActorTimer;
    return {
      value: { key, timer: name },
      byteLength: 0,
      hub: this.timeline.run.name,
      partitionId: this.timeline.settings.partitionId,
      offset: '-1',
      sequenceNumber: -1,
      enqueuedTime: new Date(turn.outputTime),
      partitionKey: undefined,
      properties: NO_PROPERTIES,
      systemProperties: NO_PROPERTIES,
      timer: JSON.stringify([this.name, key, name]),
    };
  }

  #recordFor(call: Call<T, S>, gate: Gate): TrackedRecord<unknown> {
    this.#tenure ??= this.timeline.beginTenure();
    if (this.#tenure.isChunkFull) this.#tenure.seal();
    const event = this.eventFor(call);
    const record = TrackedRecord.of(event, this.#tenure.add(event)).rekey(call.key);
    record.step = this.joint.name;
    return record.enter(this.timeline.ticket(gate, call.turn.outputTime));
  }

  /** A dead letter holds the output itself, since nothing could make it again from the input. */
  #emit(outputs: readonly unknown[], record: TrackedRecord<unknown>, key: string, gate: Gate): void {
    const firstIndex = this.#numbering.first(record);
    const time = record.ticket?.time ?? 0;
    this.#numbering.usedBelow(firstIndex + outputs.length, record);
    for (const [ordinal, value] of outputs.entries()) {
      const output = record.split(value, firstIndex, ordinal).rekey(key);
      if (value !== record.value) output.charge(memoryOf(value, output.size));
      output.enter(this.timeline.ticket(gate, time)).emitTo(this.joint.subscriber);
    }
    record.drop('empty');
  }
}
