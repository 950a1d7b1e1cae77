import { describe, expect, test } from 'vitest';
import { useRelay } from './relay.js';

const RECORDS = 200_000;
const openRelay = useRelay();

async function finish(relay) {
  const run = relay.start();
  await run.until(async () => (await relay.checkpointed()) === relay.hub.count('insights-logs'));
  return run.drain();
}

describe('200,000 records on 8 partitions', () => {
  test('arrive byte for byte, each key in order and on one partition', async () => {
    const relay = await openRelay();
    relay.publish(RECORDS);
    expect(await finish(relay)).toBe(RECORDS);
    expect(relay.verify()).toBe(0);
  });

  test('are all there after kill -9 in mid-run and a restart', async () => {
    const relay = await openRelay();
    const { hub } = relay;
    relay.publish(RECORDS / 4);
    const doomed = relay.start();
    await doomed.until(() => hub.count('processed') >= RECORDS / 4);
    // Some keys now get ahead of others, which is when a checkpoint could pass what has not been sent.
    const endPatchiness = hub.faults.throttle({ every: 2 });
    relay.publish((RECORDS * 3) / 4);
    await doomed.until(() => hub.count('processed') >= RECORDS / 3);
    const endOutage = hub.faults.throttle();
    await doomed.until(async () => (await relay.checkpointed()) >= RECORDS / 4 / 50);
    doomed.child.kill('SIGKILL');
    await doomed.ended;
    expect(hub.count('processed')).toBeLessThan(RECORDS);
    endPatchiness();
    endOutage();

    await finish(relay);
    expect(relay.verify()).toBeLessThan((RECORDS * 3) / 4);
  });

  test('are not repeated after a drain in mid-run and a restart', async () => {
    const relay = await openRelay();
    const { hub } = relay;
    relay.publish(RECORDS / 2);
    const endDelay = hub.faults.delayConfirms(200);
    const first = relay.start();
    await first.until(() => hub.count('processed') > 0);
    const sentByFirst = await first.drain();
    endDelay();
    relay.publish(RECORDS / 2);

    expect(sentByFirst + (await finish(relay))).toBe(RECORDS);
    expect(relay.verify()).toBe(0);
  });
});
