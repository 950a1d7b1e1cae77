// Requests and their answers on one socket. An answer is read as it arrives, straight into the buffers that keep it.
import type { Writable } from 'node:stream';
import { Deferred } from '../../support/deferred.js';
import { Queue } from '../../support/queue.js';

const SIZE_BYTES = 4;
const NUMBER_BYTES = 4;
/** A request starts with its size, API, version and number, and then the client's name with its length. */
const CLIENT_ID_AT = 14;
const MAX_NUMBER = 2 ** 31 - 1;

/** Yields each buffer that it wants filled, or a count of bytes to pass over, and is resumed when they have come. */
export type Reading<T> = Generator<Buffer | number, T, void>;

/** What is yet to come of one answer. */
export class Incoming {
  constructor(public bytesLeft: number) {}

  *take(bytes: number): Reading<Buffer> {
    const buffer = Buffer.allocUnsafe(this.#claim(bytes));
    yield buffer;
    return buffer;
  }

  *fill(buffer: Buffer): Reading<void> {
    this.#claim(buffer.length);
    yield buffer;
  }

  /** A null, whose length is -1, has no bytes. */
  *skip(bytes: number): Reading<void> {
    yield this.#claim(Math.max(bytes, 0));
  }

  #claim(bytes: number): number {
    if (bytes > this.bytesLeft) throw new RangeError('a field runs past the end');
    this.bytesLeft -= bytes;
    return bytes;
  }
}

export interface Outgoing<T> {
  readonly apiKey: number;
  readonly apiVersion: number;
  /** The request, after `headerBytes` of room. It may be used again once it is answered. */
  readonly frame: Buffer;
  /** A throw fails this request alone. */
  read(answer: Incoming): Reading<T>;
}

export function headerBytes(clientId: string): number {
  return CLIENT_ID_AT + Buffer.byteLength(clientId);
}

interface Unanswered {
  readonly number: number;
  readonly read: (answer: Incoming) => Reading<unknown>;
  readonly answer: Deferred<unknown>;
}

/** It knows nothing of time or of the socket's end: its owner stops waiting. */
export class Wire {
  /** A broker answers in the order that it was asked. */
  readonly #unanswered: Queue<Unanswered> = new Queue();
  readonly #reading: Reading<never> = this.#readAnswers();
  #target: Buffer | undefined;
  #wantedBytes: number = 0;
  #lastNumber: number = 0;

  constructor(
    private readonly socket: Pick<Writable, 'write'>,
    readonly clientId: string,
  ) {
    this.#advance();
  }

  ask<T>({ apiKey, apiVersion, frame, read }: Outgoing<T>): Promise<T> {
    const number = (this.#lastNumber % MAX_NUMBER) + 1;
    const answer = new Deferred<unknown>();
    let at = frame.writeInt32BE(frame.length - SIZE_BYTES);
    at = frame.writeInt16BE(apiKey, at);
    at = frame.writeInt16BE(apiVersion, at);
    at = frame.writeInt32BE(number, at);
    frame.writeInt16BE(frame.write(this.clientId, CLIENT_ID_AT), at);
    this.#lastNumber = number;
    this.#unanswered.push({ number, read, answer });
    this.socket.write(frame);
    return answer.promise as Promise<T>;
  }

  /** Keeps no view of `chunk`. After a throw, nothing more can be read. */
  receive(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const bytes = Math.min(this.#wantedBytes, chunk.length - at);
      if (this.#target) chunk.copy(this.#target, this.#target.length - this.#wantedBytes, at, at + bytes);
      at += bytes;
      this.#wantedBytes -= bytes;
      this.#advance();
    }
  }

  #advance(): void {
    while (this.#wantedBytes === 0) {
      const { value: wanted } = this.#reading.next();
      this.#target = typeof wanted === 'number' ? undefined : wanted;
      this.#wantedBytes = typeof wanted === 'number' ? wanted : wanted.length;
    }
  }

  *#readAnswers(): Reading<never> {
    const head = Buffer.alloc(SIZE_BYTES + NUMBER_BYTES);
    for (;;) {
      yield head;
      yield* this.#readAnswer(head.readInt32BE(SIZE_BYTES), new Incoming(head.readInt32BE(0) - NUMBER_BYTES));
    }
  }

  *#readAnswer(number: number, incoming: Incoming): Reading<void> {
    const request = this.#unanswered.shift();
    if (request?.number !== number || incoming.bytesLeft < 0) throw new Error('its answer fits no request');
    try {
      request.answer.resolve(yield* request.read(incoming));
    } catch (error) {
      request.answer.reject(error);
    }
    yield incoming.bytesLeft;
  }
}
