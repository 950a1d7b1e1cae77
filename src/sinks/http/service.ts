// What a service says of itself, to be a sink over HTTP.
import type { Finding } from '../../azure/diagnosis/failure.js';
import type { Destination } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { Headers, Request } from '../../protocols/http/client.js';
import type { Target } from '../../protocols/http/endpoint.js';
import type { Access, Reply } from '../../protocols/http/reply.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import type { RxhubError } from '../../support/errors.js';

/** What stands before, between and after the records of a request. In ASCII. */
export interface Framing {
  readonly contentType: string;
  readonly open: string;
  readonly separator: string;
  readonly close: string;
}

export const LINES: Framing = { contentType: 'application/x-ndjson', open: '', separator: '\n', close: '\n' };
export const ARRAY: Framing = { contentType: 'application/json', open: '[', separator: ',', close: ']' };

/** What became of one record. A `reason` rejects it. An error is thrown once the others are settled. */
export type Outcome = 'stored' | { readonly reason: string } | RxhubError;

/** What a reply says of the records. A `reason` is a sentence that quotes neither the reply nor a record. */
export type Verdict =
  | { readonly type: 'stored' }
  /** One for each record, in order. */
  | { readonly type: 'items'; readonly outcomes: readonly Outcome[] }
  | { readonly type: 'tooLarge' }
  /** Some record may be bad, so the request is split. `suspect` is only a hint of which: all are sent again. */
  | { readonly type: 'refused'; readonly reason: string; readonly suspect?: number | undefined };

export const STORED: Verdict = { type: 'stored' };

/** The way to the server, for one attempt. */
export interface Exchange {
  readonly signal: AbortSignal;
  /** Adds the service's headers, which for a request of records are those of its `first`. */
  request(request: Request, first?: Delivery<unknown>): Promise<Reply>;
  /** Waits, without using up the attempt's time. */
  pause(ms: number): Promise<void>;
  /**
   * The error for a reply that confirms nothing: by its status, but for what `finding` says. A `problem` follows the
   * server's name, as in "has no such index". Secrets are struck out, and `Retry-After` is added.
   */
  failure(reply: Reply, finding?: Partial<Finding>): RxhubError;
}

export interface Service extends Target {
  readonly destination: Destination;
  readonly access: Access;
  /** Of the requests that carry records. Default `'POST'`. */
  readonly method?: string | undefined;
  readonly framing: Framing;
  /** What a request is filled to. A larger record goes alone. */
  readonly requestBytes: number;
  /**
   * The service's own limit, where that is known. A larger record is rejected unsent. It holds after gzip too, since a
   * body that gzip would make larger goes as it is.
   */
  readonly maxBytes?: number | undefined;
  /** The pieces of a record's place in the body. A throw rejects the record. */
  encode(record: Delivery<unknown>): readonly ByteSlice[];
  /** Only records of one group share a request. A throw rejects the record. */
  groupOf?(record: Delivery<unknown>): string;
  /** Asked for each request. `first` is its first record, if it has any. */
  headers(signal: AbortSignal, first: Delivery<unknown> | undefined): Headers | Promise<Headers>;
  /**
   * Reads the reply to `count` records, or throws an `exchange.failure`. Undefined leaves it to the status: 413 is too
   * large, and any other is a failure, even 200.
   */
  read(reply: Reply, count: number, exchange: Exchange): Verdict | undefined | Promise<Verdict | undefined>;
  /** Tries the address and the sign-in, and stores nothing. Resolves to a phrase that says what it has proved. */
  check(exchange: Exchange): Promise<string>;
  /** Whether `check` fails only where sending would. Then it opens the sink, and a mistake ends a run at its start. */
  readonly checksAtOpen: boolean;
}
