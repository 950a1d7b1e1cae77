import { expect, onTestFinished, test, vi } from 'vitest';
import { Actor } from '../../src/engine/actor.js';
import { systemClock } from '../../src/support/clock.js';
import { gate } from '../helpers/pipeline.js';

/** Does what each message says. */
class Puppet extends Actor {
  log = [];

  constructor(cleaning = undefined) {
    super(systemClock, { name: 'first' });
    this.cleaning = cleaning;
  }

  receive({ type, act, error }) {
    this.log.push(error ?? type);
    act?.(this);
  }

  async cleanUp(childrenStopped) {
    await childrenStopped;
    await this.cleaning;
    this.log.push('cleaned');
  }
}

function puppet() {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  return new Puppet();
}

test('a message waits until the one before it is handled', () => {
  const actor = puppet();
  const act = () => {
    actor.tell({ type: 'inner' });
    actor.log.push('outer ends');
  };
  actor.tell({ type: 'outer', act });
  expect(actor.log).toEqual(['outer', 'outer ends', 'inner']);
});

test('a throw and a failed task each come back as a message', async () => {
  const actor = puppet();
  actor.tell({
    type: 'bad',
    act() {
      throw 'thrown';
    },
  });
  actor.perform(() => Promise.reject('rejected'));
  await vi.runAllTimersAsync();
  expect(actor.log).toEqual(['bad', 'thrown', 'rejected']);
});

test('timers and tasks end with the state that began them', async () => {
  const actor = puppet();
  const task = gate();
  let signal;
  actor.after(10, { type: 'stale timer' });
  actor.every(() => 30, { type: 'tick' });
  actor.perform((given) => {
    signal = given;
    return task.opened.then(() => ({ type: 'stale task' }));
  });
  actor.become({ name: 'second' });
  actor.after(10, { type: 'timer' });
  task.open();
  await vi.advanceTimersByTimeAsync(70);
  expect([signal.aborted, ...actor.log]).toEqual([true, 'timer', 'tick', 'tick']);
});

test('a stop takes effect in the middle of a message, and waits for the children', async () => {
  const actor = puppet();
  const cleaning = gate();
  const child = actor.adopt(new Puppet(cleaning.opened));
  child.every(() => 10, { type: 'tick' });
  const act = () => {
    actor.tell({ type: 'too late' });
    actor.stop();
  };
  actor.tell({ type: 'last', act });
  await vi.advanceTimersByTimeAsync(100);
  expect([actor.log, child.isStopped, vi.getTimerCount()]).toEqual([['last'], true, 0]);
  cleaning.open();
  await actor.stop();
  expect([actor.log, child.log]).toEqual([['last', 'cleaned'], ['cleaned']]);
});
