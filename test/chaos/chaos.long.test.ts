import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { canRunKafka } from '../helpers/kafka.mjs';

const MAIN = fileURLToPath(new URL('main.mjs', import.meta.url));
const PROTOCOLS = canRunKafka('chaos over Kafka') ? ['amqp', 'kafka'] : ['amqp'];

async function chaos(flags, signal) {
  const child = spawn(process.execPath, [MAIN, '--short', '--seed', '1', ...flags.split(' ')], { signal });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { code, report: stdout + stderr };
}

describe('a short run', () => {
  // A run mostly waits, so both go at once.
  test.concurrent.for(PROTOCOLS)('loses and reorders nothing over %s', async (protocol, { expect, signal }) => {
    const { code, report } = await chaos(`--protocol ${protocol}`, signal);
    expect(code, report).toBe(0);
    expect(report).toMatch(/records +30,000\n +faults +8: .*\n +lost +0\n +duplicated .*\n +out of order +0\n/);
  });

  describe.for(['hub', 'partition'])('with state in %s scope', (scope) => {
    test.concurrent.for(PROTOCOLS)('has every window and total exact over %s', async (protocol, { expect, signal }) => {
      const { code, report } = await chaos(`--protocol ${protocol} --state ${scope}`, signal);
      expect(code, report).toBe(0);
      expect(report).toMatch(/faults +8: .*\n +windows +[1-9].*\n +missing +0\n +wrong +0\n/);
    });
  });

  test.for([
    ['loss', 'Records that never arrived: 1.'],
    ['disorder', 'First arrivals out of order: 1.'],
    ['stall', 'A stall.'],
  ])('fails on a planted %s', async ([bug, failure], { expect, signal }) => {
    const patience = bug === 'stall' ? ' --stall-ms 15000' : '';
    const { code, report } = await chaos(`--protocol amqp --faults 0 --records 3000 --plant ${bug}${patience}`, signal);
    expect(report).toContain(failure);
    expect(code).toBe(1);
  });
});
