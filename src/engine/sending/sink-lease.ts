import { Turns } from '../../support/turns.js';
import { finished } from '../callbacks.js';
import type { OpenContext, Sink } from './sink.js';

interface SharedUse {
  holders: number;
  state: 'closed' | 'opening' | 'open';
  /** Opens and closes run one after another: `retry()` subscribes again before the old run has closed. */
  readonly turns: Turns;
}

/** How long an aborted open gets to end by itself, before the next open or the close goes ahead without it. */
const OPEN_GRACE_MS = 10_000;

const uses: WeakMap<object, SharedUse> = new WeakMap();

/** One user's hold on a sink. Several may share it: the first opens it, and the last closes it. */
export class SinkLease {
  readonly #sink: Pick<Sink, 'open' | 'close'>;
  readonly #use: SharedUse;
  #released: Promise<void> | undefined;

  constructor(sink: Pick<Sink, 'open' | 'close'>) {
    this.#sink = sink;
    this.#use = uses.get(sink) ?? { holders: 0, state: 'closed', turns: new Turns() };
    uses.set(sink, this.#use);
    this.#use.holders++;
  }

  /** May be called again after a failure. */
  open(signal: AbortSignal, { isPrivate }: Pick<OpenContext, 'isPrivate'> = {}): Promise<void> {
    return this.#inTurn(async (use) => {
      if (use.state === 'open') return;
      signal.throwIfAborted();
      use.state = 'opening';
      await unlessIgnoring(signal, async () => finished(this.#sink.open?.({ signal, isPrivate }), signal));
      use.state = 'open';
    });
  }

  /** Also closes a sink that failed to open, since a part of it may have. */
  release(): Promise<void> {
    this.#released ??= --this.#use.holders > 0 ? Promise.resolve() : this.#close();
    return this.#released;
  }

  #close(): Promise<void> {
    return this.#inTurn(async (use) => {
      if (use.state === 'closed') return;
      use.state = 'closed';
      await finished(this.#sink.close?.());
    });
  }

  #inTurn(task: (use: SharedUse) => Promise<void>): Promise<void> {
    return this.#use.turns.take(() => task(this.#use));
  }
}

function unlessIgnoring(signal: AbortSignal, open: () => Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const onAbort = (): void => {
      timer = setTimeout(() => reject(signal.reason), OPEN_GRACE_MS);
    };
    signal.addEventListener('abort', onAbort);
    void open()
      .then(resolve, reject)
      .then(() => {
        clearTimeout(timer);
        signal.removeEventListener('abort', onAbort);
      });
  });
}
