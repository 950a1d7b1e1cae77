import { expect, test } from 'vitest';
import { useRelay } from './relay.js';

const openRelay = useRelay();

test('the example compiles, relays, and checkpoints all that it has read', async () => {
  const relay = await openRelay();
  relay.publish(4000);
  const run = relay.start();
  await run.until(() => relay.hub.count('processed') >= 4000);
  expect(await run.drain()).toBe(4000);
  expect(relay.verify()).toBe(0);
  expect(await relay.checkpointed()).toBe(relay.hub.count('insights-logs'));
});
