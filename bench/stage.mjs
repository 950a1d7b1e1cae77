import { fork } from 'node:child_process';
import { once } from 'node:events';

/** Starts the stage's process. `call` runs one of the functions in stage/main.mjs. */
export function startStage() {
  const child = fork(new URL('stage/main.mjs', import.meta.url), {
    execArgv: ['--expose-gc', '--max-old-space-size=4096', '--max-semi-space-size=64', '--no-warnings'],
    serialization: 'advanced',
  });
  const exited = once(child, 'exit');
  const gone = exited.then(([code, signal]) => ({ problem: `The hub's process ended (${signal ?? code}).` }));
  const waiting = new Map();
  let nextTicket = 0;
  child.on('message', (answer) => waiting.get(answer.ticket)(answer));

  return {
    async call(name, ...args) {
      const ticket = nextTicket++;
      const answered = new Promise((resolve) => waiting.set(ticket, resolve));
      child.send({ ticket, name, args }, () => {});
      const { value, problem } = await Promise.race([answered, gone]);
      waiting.delete(ticket);
      if (problem !== undefined) throw new Error(problem);
      return value;
    },
    async close() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}
