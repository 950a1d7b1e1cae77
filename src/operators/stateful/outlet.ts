import { rejectForThrow } from '../../engine/callbacks.js';
import type { Stretch, Ticket } from '../../engine/state/stretch.js';
import type { Timeline } from '../../engine/state/timeline.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { TrackedRecord } from '../../engine/tracking/record.js';
import type { Tenure } from '../../engine/tracking/tenure.js';
import { keepingWhole } from '../../support/key.js';
import { memoryOf } from '../../support/size.js';
import { rejectAll } from '../async-step.js';
import type { Joint } from '../stage.js';
import { Numbering } from '../step.js';
import type { Call } from './call.js';
import { TimerEvent } from './timer-event.js';
import type { Behaviour, Turn } from './turn.js';

/** Turns what one step's calls gave into records, and settles the records that they were given. */
export class Outlet<T, S> {
  readonly #numbering: Numbering = new Numbering();
  /** Its own, so that the results of a step above cannot use up its room. Made when a timer first gives any. */
  #tenure: Tenure | undefined;

  constructor(
    private readonly behaviour: Behaviour<T, S>,
    private readonly timeline: Timeline,
    private readonly level: number,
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

  pass(record: TrackedRecord<T>, stretch: Stretch): void {
    if (record.isSettled) return;
    record.resume();
    record.enter(this.#ticket(stretch, record.ticket?.time ?? 0)).emitTo(this.joint.subscriber);
  }

  give(call: Call<T, S>): void {
    const { turn, record, stretch } = call;
    if (record || turn.outputs || turn.failure) this.settle(record ?? this.#recordFor(call), turn, stretch);
  }

  settle(record: TrackedRecord<unknown>, turn: Turn<S>, stretch: Stretch): void {
    const { fate, outputs, failure } = turn;
    if (failure?.isAsync) rejectAll([record], failure.error);
    else if (failure) rejectForThrow(record, failure.error, undefined, { value: this.#shown(turn), key: turn.key });
    else if (outputs) this.#emit(outputs, record, turn.key, stretch);
    else if (fate === 'taken') record.ack();
    else if (fate === 'passed') this.pass(record as TrackedRecord<T>, stretch);
    else if (fate === 'dropped') record.drop('filtered');
    else {
      this.onLate();
      record.upstream.tally.late++;
      record.reject(fate.late, { isLate: true });
    }
  }

  #shown({ state }: Turn<S>): unknown {
    const { form } = this.behaviour;
    return form && state !== undefined ? form.pack(state) : state;
  }

  #ticket(stretch: Stretch, time: number): Ticket {
    return this.timeline.ticket(stretch.gateAt(this.level + 1), time);
  }

  #recordFor(call: Call<T, S>): TrackedRecord<unknown> {
    this.#tenure ??= this.timeline.beginTenure();
    if (this.#tenure.isChunkFull) this.#tenure.seal();
    const event = new TimerEvent(call, this.behaviour.name, this.timeline);
    const record = TrackedRecord.of(event, this.#tenure.add(event)).rekey(keepingWhole(call.key));
    record.step = this.joint.name;
    return record.enter(this.#ticket(call.stretch, event.enqueuedMs));
  }

  /** A dead letter holds the output itself, since nothing could make it again from the input. */
  #emit(outputs: readonly unknown[], record: TrackedRecord<unknown>, key: string, stretch: Stretch): void {
    const firstIndex = this.#numbering.first(record);
    const time = record.ticket?.time ?? 0;
    this.#numbering.usedBelow(firstIndex + outputs.length, record);
    for (let ordinal = 0; ordinal < outputs.length; ordinal++) {
      const value = outputs[ordinal];
      const output = record.split(value, firstIndex, ordinal).rekey(keepingWhole(key));
      if (value !== record.value) output.charge(memoryOf(value, output.size));
      output.enter(this.#ticket(stretch, time)).emitTo(this.joint.subscriber);
    }
    record.drop('empty');
  }
}
