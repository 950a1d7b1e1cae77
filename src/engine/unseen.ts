// Users' code may keep a record for ever, so its bytes are left to the garbage collector. But where a pipe has only
// discreet parts, from its source to its sink, the buffers that its events came in can be read into again.
//
// A discreet part shows its records to no callback, and reads none after it is settled. Any other operator, even a
// `tap`, makes an Observable that is not known here, and so breaks the chain.
import type { Observable, OperatorFunction } from 'rxjs';
import type { Sink } from './sending/sink.js';

const unseen: WeakSet<Observable<unknown>> = new WeakSet();
/** Of sinks: those that are given records. A copy of a sink may have others. */
const discreetMethods: WeakSet<object> = new WeakSet();

export function discreetSource<S extends Observable<unknown>>(source: S): S {
  unseen.add(source);
  return source;
}

export function discreetStep<I, O>(step: OperatorFunction<I, O>): OperatorFunction<I, O> {
  return (records) => (unseen.has(records) ? discreetSource(step(records)) : step(records));
}

export function discreetSink<T>(sink: Sink<T>): Sink<T> {
  for (const method of methodsOf(sink)) discreetMethods.add(method);
  return sink;
}

export function isDiscreet<T>(sink: Sink<T>): boolean {
  return methodsOf(sink).every((method) => discreetMethods.has(method));
}

export function staysUnseen<T>(records: Observable<unknown>, sink: Sink<T>): boolean {
  return unseen.has(records) && isDiscreet(sink);
}

function methodsOf<T>({ send, laneOf }: Sink<T>): object[] {
  return laneOf ? [send, laneOf] : [send];
}
