// What a worker and the main thread tell each other, a worker's standard output included.
import { isUtf8 } from 'node:buffer';
import { Writable } from 'node:stream';
import { type Observable, take } from 'rxjs';
import { STDOUT } from '../../sinks/to-stdout.js';
import type { FailureKind } from '../../support/errors.js';
import type { Totals } from './totals.js';

interface Failure {
  readonly code: string;
  readonly kind?: FailureKind | undefined;
  readonly message: string;
}

export type ToWorker = { readonly type: 'drain' | 'reload' } | { readonly type: 'printed'; readonly failure?: Failure };

export type FromWorker =
  | { readonly type: 'print'; readonly data: Uint8Array | string }
  | { readonly type: 'done'; readonly totals: Totals }
  | ({ readonly type: 'failed'; readonly totals?: Totals } & Failure);

/** An error crosses threads without its class or its code. */
export function failureOf(error: unknown): Failure {
  const { code = 'failed', kind, message = String(error) }: Partial<Failure> = Object(error);
  return { code: String(code), kind, message };
}

const MAX_UNFINISHED_LINE = 2 ** 20;
const LINE_BREAK: Buffer = Buffer.from('\n');

/**
 * A worker's stdout. Node's own confirms a write once the parent has it, and a checkpoint would then pass lines that a
 * crash can still lose; this one waits until they are written. A batch of bytes stays whole, and text goes by lines.
 */
export function parentStdout(post: (message: FromWorker) => void, answers: Observable<Failure | undefined>): Writable {
  let unfinished = '';
  function print(data: Uint8Array | string, done: (error?: Error) => void): void {
    if (data.length === 0) return void done();
    answers.pipe(take(1)).subscribe((failure) => done(failure && Object.assign(new Error(failure.message), failure)));
    post({ type: 'print', data });
  }
  function wholeLines(more: string): string {
    const text = unfinished + more;
    const end = text.length > MAX_UNFINISHED_LINE ? text.length : text.lastIndexOf('\n') + 1;
    unfinished = text.slice(end);
    return text.slice(0, end);
  }
  return new Writable({
    decodeStrings: false,
    // Bytes are copied, or all of the buffer behind them would be.
    write: (chunk: Buffer | string, _encoding, done) =>
      print(typeof chunk === 'string' ? wholeLines(chunk) : new Uint8Array(chunk), done),
    final: (done) => print(unfinished && `${unfinished}\n`, done),
  });
}

/** The parent's half: prints what a worker has posted. Resolves to the answer for that worker. */
export async function printForWorker(data: Uint8Array | string): Promise<Failure | undefined> {
  const bytes = typeof data === 'string' ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.length);
  const isText = bytes.at(-1) === LINE_BREAK[0] && isUtf8(bytes);
  return STDOUT.write(bytes, isText ? LINE_BREAK : undefined).then(() => undefined, failureOf);
}
