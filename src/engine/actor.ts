import type { Clock, Timer } from '../support/clock.js';
import { Queue } from '../support/queue.js';

export interface Stoppable {
  stop(): Promise<void>;
}

/** Every actor gets this when a task of its own has failed, or when `receive` has thrown. */
export interface Failed {
  readonly type: 'failed';
  readonly error: unknown;
}

/**
 * One state, changed only by messages, which are handled one at a time.
 *
 * Timers and tasks belong to the state that began them, and end with it. So they never report to a later
 * state, and `receive` need not ask whether their news is still true.
 */
export abstract class Actor<State extends { readonly name: string }, Message extends { readonly type: string }>
  implements Stoppable
{
  /** From the moment that `stop` is called. */
  isStopped: boolean = false;
  #state: State;
  readonly #mailbox: Queue<Message | Failed> = new Queue();
  #isReceiving: boolean = false;
  readonly #untilNextState: Set<Timer> = new Set();
  readonly #untilStopped: Set<Timer> = new Set();
  readonly #children: Set<Stoppable> = new Set();
  #stopped: Promise<void> | undefined;

  constructor(
    readonly clock: Clock,
    initial: State,
  ) {
    this.#state = initial;
  }

  /** The message is handled before this returns, unless the actor is in the middle of another. */
  tell(message: Message | Failed): void {
    if (this.isStopped) return;
    this.#mailbox.push(message);
    if (this.#isReceiving) return;
    this.#isReceiving = true;
    for (let next = this.#mailbox.shift(); next && !this.isStopped; next = this.#mailbox.shift()) {
      try {
        this.receive(next);
      } catch (error) {
        if (next.type === 'failed') throw error;
        this.#mailbox.push({ type: 'failed', error });
      }
    }
    this.#isReceiving = false;
  }

  /** The one way to end. It takes effect at once, even in the middle of a message, and resolves when nothing is left. */
  stop(): Promise<void> {
    // A listener that hears of the stop may stop us again, before the first call has returned.
    if (this.isStopped) return this.#stopped ?? Promise.resolve().then(() => this.#stopped);
    this.isStopped = true;
    cancelAll(this.#untilNextState);
    cancelAll(this.#untilStopped);
    this.#stopped = this.cleanUp(Promise.allSettled([...this.#children].map((child) => child.stop())));
    return this.#stopped;
  }

  protected abstract receive(message: Message | Failed): void;

  /** Lets go of what the actor holds. Its children have been told to stop. */
  protected abstract cleanUp(childrenStopped: Promise<unknown>): Promise<void>;

  protected get state(): State {
    return this.#state;
  }

  protected become(state: State): void {
    cancelAll(this.#untilNextState);
    this.#state = state;
  }

  /** Runs `cancel` when this state ends. */
  protected onLeaving(cancel: () => void): void {
    if (this.isStopped) cancel();
    else this.#untilNextState.add({ cancel });
  }

  protected after(ms: number, message: Message): void {
    if (this.isStopped) return;
    const timer = this.clock.after(ms, () => {
      this.#untilNextState.delete(timer);
      this.tell(message);
    });
    this.#untilNextState.add(timer);
  }

  /** Unlike `after`, it goes on through every state. */
  protected every(intervalMs: () => number, message: Message): void {
    if (this.isStopped) return;
    const timer = this.clock.after(intervalMs(), () => {
      this.#untilStopped.delete(timer);
      this.every(intervalMs, message);
      this.tell(message);
    });
    this.#untilStopped.add(timer);
  }

  /** Starts a task, whose outcome comes as a message. The signal aborts when this state ends. */
  protected perform(task: (signal: AbortSignal) => Promise<Message>): void {
    if (this.isStopped) return;
    const controller = new AbortController();
    const running = { cancel: () => controller.abort() };
    const report = (message: Message | Failed): void => {
      if (this.#untilNextState.delete(running)) this.tell(message);
    };
    this.#untilNextState.add(running);
    task(controller.signal).then(report, (error: unknown) => report({ type: 'failed', error }));
  }

  /** The child stops when its parent does. */
  protected adopt<Child extends Stoppable>(child: Child): Child {
    if (this.isStopped) void child.stop().catch(() => {});
    else this.#children.add(child);
    return child;
  }

  /** Stops one child. The parent's own stop still waits for it. */
  protected async dismiss(child: Stoppable): Promise<void> {
    await child.stop();
    this.#children.delete(child);
  }
}

function cancelAll(timers: Set<Timer>): void {
  for (const timer of timers) {
    timers.delete(timer);
    timer.cancel();
  }
}
