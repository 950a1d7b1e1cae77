import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
import { project } from '../config/support.js';
import { rxhubInProcess as rxhub } from './in-process.js';

it('gives up on a sink whose address takes the connection and never answers', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const connectionString = `Endpoint=sb://127.0.0.1:${server.address().port}/;SharedAccessKeyName=a;SharedAccessKey=Yg==;UseDevelopmentEmulator=true`;
  const sinks = { out: { type: 'eventHubs', connectionString, eventHub: 'logs' } };
  const { path } = project({ sources: { a: { type: 'values', values: [1] } }, sinks });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
  const checking = rxhub(['check', path]);
  const [socket] = await once(server, 'connection');
  const hurry = setInterval(() => vi.advanceTimersByTime(1000), 1);
  onTestFinished(() => {
    clearInterval(hurry);
    vi.useRealTimers();
    socket.destroy();
    server.close();
  });
  expect(await checking).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/FAILED +sink out, hub: No answer in/),
  });
});
