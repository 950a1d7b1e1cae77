import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { startNode } from '../helpers/process.js';
import { startCollector } from './collector.js';
import { envelope, traceparent } from './hub.js';

const RELAY = fileURLToPath(new URL('./relay.mjs', import.meta.url));
const [PRODUCER, CONSUMER] = [4, 5];

export const runRelay = (options, args = []) =>
  startNode([RELAY, ...args], { env: { RELAY_OPTIONS: JSON.stringify(options) } }).ended;

/** `setUp(event)` gives the options of a source that holds the event and of a sink, and a way to read the latter. */
export function otlpSuite({ system, settle }, setUp) {
  it(`exports the whole path of a batch as OTLP, with messaging.system ${system}`, async () => {
    const collector = await startCollector();
    const { source, sink, read } = await setUp({
      body: envelope(1, 2, 3),
      properties: { traceparent: traceparent(4) },
    });
    const options = { source: { ...source, tags: { team: 'logs' } }, sink, otel: collector.env };
    expect(await runRelay(options, ['--key=hunter2'])).toMatchObject({ code: 0 });

    const spans = collector.spans();
    const named = (name) => spans.filter((span) => span.name === name);
    const [batch] = named(`process ${source.eventHub}`);
    const [failed, sent] = named(`send ${sink.eventHub}`);
    const [write] = named(`${settle} ${source.eventHub}`);
    const path = [...named('split'), ...named('window'), failed, sent, write];
    expect(spans).toHaveLength(6);
    expect(batch).toMatchObject({
      kind: CONSUMER,
      links: [{ spanId: traceparent(4).split('-')[2] }],
      attributes: {
        'messaging.system': system,
        'messaging.operation.type': 'process',
        'messaging.destination.partition.id': '0',
        'messaging.consumer.group.name': source.consumerGroup ?? '$Default',
        'messaging.batch.message_count': 1,
        'rxhub.outcome': 'checkpointed',
      },
    });
    expect(failed).toMatchObject({ status: { code: 2 }, attributes: { 'error.type': 'Error', 'rxhub.attempt': 1 } });
    expect(sent).toMatchObject({
      kind: PRODUCER,
      attributes: { 'messaging.system': system, 'rxhub.attempt': 2, 'messaging.batch.message_count': 3 },
    });
    for (const span of path) {
      expect(span).toMatchObject({ traceId: batch.traceId, parentSpanId: batch.spanId, attributes: { team: 'logs' } });
    }
    const ends = [batch.start, ...path.map(({ end }) => end), batch.end];
    expect(ends).toEqual(ends.toSorted((a, b) => Number(a - b)));

    const header = `00-${sent.traceId}-${sent.spanId}-01`;
    const events = await read();
    expect(events.map(({ body }) => String(body))).toEqual(['1', '2', '3']);
    for (const { properties } of events) expect(properties).toEqual({ traceparent: header, 'Diagnostic-Id': header });

    const totals = ['records.made', 'records.delivered', 'retries'].map((name) => collector.total(`rxhub.${name}`));
    expect(totals).toEqual([3, 3, 1]);
    expect(collector.resource()['service.name']).toBe('rxhub');
    expect(collector.requests.map(({ body }) => body).join()).not.toMatch(/hunter2|SharedAccessKey/);
  });
}
