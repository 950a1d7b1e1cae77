// How users' own code is waited for, and how its failures are told.
import { isUtf8 } from 'node:buffer';
import { from, fromEvent, isObservable, lastValueFrom, mergeMap, NEVER, type Observable, takeUntil } from 'rxjs';
import type { Deadline } from '../support/deadline.js';
import { isRetryable, RxhubError } from '../support/errors.js';
import { isPromise } from '../support/realm.js';
import { bytesToKeep } from './sending/dead-letter.js';
import { type Delivery, describeOrigin } from './tracking/delivery.js';

/** What a callback may return for work that is not over yet. */
export type Work<R = unknown> = PromiseLike<R | Observable<R>> | Observable<R>;

/** What a callback was given. */
type Given = Pick<Delivery<unknown>, 'value' | 'key'> & Partial<Seen>;
export type Seen = Pick<Delivery<unknown>, 'value' | 'key' | 'origin'>;

const CURE = 'To have the call made again, give the error retryable: true. To go on without a record, reject it.';
const MAX_MESSAGE_LENGTH = 300;
/** Past this much, the records are not searched, and none of a message is shown. */
const MAX_SEARCHED_BYTES = 4 * 2 ** 20;
/** A shorter word turns up inside others by chance. */
const MIN_PART_LENGTH = 4;
/** From the first quote to the last, since the text that a parser quotes may have its own. */
const QUOTATION = /"(?:.*"|.*)/s;
const WORD = /\p{L}+|\p{N}+/gu;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|[bfnrt])/g;
const LETTER = /\p{L}/u;
const DIGIT = /\p{N}/u;

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && value !== null && 'then' in value && typeof value.then === 'function';
}

/** What a generator function returns. None of its code has run yet. */
export function isGenerator(value: unknown): value is Iterable<unknown> | AsyncIterable<unknown> {
  if (typeof value !== 'object' || value === null || !('next' in value)) return false;
  return /Generator]$/.test(Object.prototype.toString.call(value));
}

function isPending(value: unknown): boolean {
  return typeof value === 'object' && (isThenable(value) || isObservable(value) || isGenerator(value));
}

/** An array of arrays is what nested calls of `map` give. */
function holdsPending(value: unknown, depth: number = 2): boolean {
  return isPending(value) || (depth > 0 && Array.isArray(value) && value.some((each) => holdsPending(each, depth - 1)));
}

/**
 * Waits until what a callback returned has run to its end, with any work that it gives in turn, and gives its last
 * value. An Observable does nothing until it is subscribed to, so taking it for a result would acknowledge work that
 * never ran.
 */
export async function runToEnd(returned: unknown, limit?: Pick<Deadline, 'signal'>): Promise<unknown> {
  const result = await returned;
  if (!holdsPending(result)) return result;
  if (Array.isArray(result)) return Promise.all(result.map((each) => runToEnd(each, limit)));
  const signal = limit?.signal;
  signal?.throwIfAborted();
  const values = from(result as Observable<unknown>).pipe(
    mergeMap((value) => (holdsPending(value) ? runToEnd(value, limit) : [value])),
    takeUntil(signal ? fromEvent(signal, 'abort') : NEVER),
  );
  const last = await lastValueFrom(values, { defaultValue: undefined });
  signal?.throwIfAborted();
  return last;
}

/** For the result of a synchronous callback. A promise would pass any filter, and its work would not be waited for. */
export function refusePending<R>(step: string, result: R, cure: string = 'Use flatMapValue() for async work.'): R {
  if (typeof result !== 'object' || !(isThenable(result) || isObservable(result))) return result;
  if (isPromise(result)) result.catch(() => {});
  const what = isObservable(result) ? 'an Observable' : 'a promise';
  throw new RxhubError('async-callback', `The callback of ${step} returned ${what}.`, { cure });
}

export function isWronglyAsync(error: unknown): boolean {
  return error instanceof RxhubError && error.code === 'async-callback';
}

/**
 * A synchronous callback threw, which costs that record alone. One that is wrongly async would cost them all.
 *
 * @param besides What else it was given, and so may have quoted.
 */
export function rejectForThrow(record: Delivery<unknown>, cause: unknown, by?: string, besides?: Given): void {
  if (isWronglyAsync(cause)) throw cause;
  record.reject(describeThrow(cause, besides ? [record, besides] : [record]), { by, cause });
}

/** An async callback threw. Our own errors say enough, unless they end the run and so must name the place. */
export function callbackFailed(step: string, records: readonly Seen[], cause: unknown): unknown {
  if (cause instanceof RxhubError && (cause.kind !== 'fatal' || isWronglyAsync(cause))) return cause;
  const { origin } = records[0] as Seen;
  const others = records.length > 1 ? `, and ${records.length - 1} more` : '';
  const problem = `${step} failed on ${describeOrigin(origin)}${others}. ${describeThrow(cause, records)}`;
  if (isRetryable(cause, false)) return new RxhubError('callback-failed', problem, { kind: 'weather', cause });
  return new RxhubError('callback-failed', problem, { cure: cause instanceof RxhubError ? undefined : CURE, cause });
}

/** A sink's own errors are diagnosed already, if they are ours. */
export function sinkFailed(sink: string, records: readonly Seen[], cause: unknown): unknown {
  return cause instanceof RxhubError ? cause : callbackFailed(sink, records, cause);
}

/** What was thrown, as a sentence that is safe to log. */
export function describeThrow(thrown: unknown, records: readonly Given[]): string {
  if (thrown instanceof RxhubError) return thrown.message;
  const { name, message } = typeof thrown === 'string' ? { name: 'text', message: thrown } : Object(thrown);
  const shown = typeof message === 'string' ? withoutQuotations(message.slice(0, MAX_MESSAGE_LENGTH), records) : '';
  const what = `It threw ${typeof name === 'string' ? name : 'something that is no Error'}`;
  return shown === '' ? `${what}.` : `${what}: ${shown.replace(/(?<![.!?])$/, '.')}`;
}

/** Messages quote their input, as that of `JSON.parse` does. So each word that the records have too is struck out. */
function withoutQuotations(message: string, records: readonly Given[]): string {
  const text = textOf(records);
  return text === undefined ? '' : withoutWordsOf(text, message.replace(QUOTATION, '"…"'));
}

export function withoutWordsOf(text: string, message: string): string {
  // A callback may have seen JSON's escapes, or what they stand for.
  const words = `${text}\n${text.replace(ESCAPE, (sequence) => JSON.parse(`"${sequence}"`))}`.toLowerCase();
  return message.replace(WORD, (word) => (hasWord(words, word.toLowerCase()) ? '…' : word));
}

/** Undefined if there is no telling what the callback saw, as with a compressed body. */
function textOf(records: readonly Given[]): string | undefined {
  const parts: Buffer[] = [];
  const searched = new Set<unknown>();
  let byteLength = 0;
  for (const { value, key, origin } of records) {
    for (const part of [value, key, origin?.partitionKey, origin?.properties]) {
      if (part === undefined || searched.has(part)) continue;
      const bytes = bytesToKeep(part);
      byteLength += bytes.length;
      if (byteLength > MAX_SEARCHED_BYTES || !isUtf8(bytes)) return undefined;
      searched.add(part);
      parts.push(bytes);
    }
  }
  return parts.join('\n');
}

function hasWord(text: string, word: string): boolean {
  if (word.length >= MIN_PART_LENGTH) return text.includes(word);
  const kind = DIGIT.test(word) ? DIGIT : LETTER;
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (!kind.test(text.charAt(at - 1) + text.charAt(at + word.length))) return true;
  }
  return false;
}
