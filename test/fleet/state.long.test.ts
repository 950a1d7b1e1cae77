// Replicas with state, in either scope and over either protocol. The state is in Azurite.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { EventHubConsumerClient } from '@azure/event-hubs';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { lastValueFrom, Subject } from 'rxjs';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { read, summarizeState } from '../../src/cli/monitor/readings.js';
import { actor, blobCheckpoints, fromEventHubs, groupByKey, handle } from '../../src/index.js';
import { startLocalHub } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { canRunKafka } from '../helpers/kafka.mjs';
import { quietLogger, useKafka } from '../helpers/kafka-hubs.js';
import { gate, range } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

const PARTITIONS = 4;
const NEVER_MS = 3_600_000;

const azurite = await startAzurite();
afterAll(() => azurite.close());

const counting = () =>
  actor({
    name: 'count',
    initial: () => 0,
    onRecord(count, record, { emit }) {
      emit(`event ${record.get('$.n')} is number ${count + 1}`);
      return count + 1;
    },
  });

/** Each partition has a key of its own, so both scopes give the same counts. */
async function startFleet(createHub, stateScope) {
  const container = await azurite.createContainer();
  const blobsVia = (port) => blobCheckpoints({ connectionString: azurite.connectionStringVia(port), container });
  const hub = await createHub();
  const expected = [];
  const outputs = [];

  async function publish() {
    const first = expected.length;
    expected.push(...range(PARTITIONS).map((key) => `event ${first + key} is number ${first / PARTITIONS + 1}`));
    await hub.publish(range(PARTITIONS).map((key) => JSON.stringify({ key, n: first + key })));
  }

  /** Its handler is slow and its commits rare, so that there is always something to repeat. */
  function join({ storagePort = azurite.port, steps = [groupByKey('$.key'), counting()], ...options } = {}) {
    const drainOn = new Subject();
    const source = fromEventHubs({
      ...hub.optionsWith(blobsVia(storagePort)),
      ...{ stateScope, clockMarginMs: 100, checkpointIntervalMs: NEVER_MS, drainOn, logger: quietLogger },
      ...options,
    });
    let handled = 0;
    async function work({ value }) {
      await delay(20);
      outputs.push(value);
      handled++;
    }
    const ended = lastValueFrom(source.pipe(...steps, handle(work)), { defaultValue: undefined }).then(
      () => 'completed',
      (error) => error.code,
    );
    function drain() {
      drainOn.next('stop');
      return ended;
    }
    onTestFinished(drain);
    const has = (count) => source.snapshot().state === 'running' && source.snapshot().partitions.length === count;
    return { source, ended, drain, has, reads: (count) => has(count) && handled > 0, handled: () => handled };
  }

  return {
    hub,
    container,
    join,
    publish,
    outputs,
    expected,
    publishUntil: (condition) => until(() => publish().then(() => delay(50).then(condition)), 120_000),
    untilHandled: () => until(() => expected.every((output) => outputs.includes(output))),
  };
}

function plannedSuite(createHub) {
  async function expectEachOnce(fleet, replicas) {
    await fleet.untilHandled();
    for (const { drain } of replicas) expect(await drain()).toBe('completed');
    expect(fleet.outputs.toSorted()).toEqual(fleet.expected.toSorted());
  }

  test('in hub scope, replicas that join stand by, and one takes over after each drain', async () => {
    const fleet = await startFleet(createHub, 'hub');
    const first = fleet.join();
    await fleet.publishUntil(() => first.reads(PARTITIONS));
    const others = [fleet.join(), fleet.join()];
    await fleet.publishUntil(() => others.every(({ has }) => has(0)));
    const handled = first.handled();
    await fleet.publishUntil(() => first.handled() > handled + 100);
    expect(others.map(({ handled }) => handled())).toEqual([0, 0]);
    await until(() => others.every(({ source }) => summarizeState(read(source)).isStandingBy));
    expect(summarizeState(read(first.source)).isStandingBy).toBe(false);

    await Promise.all([first.drain(), fleet.publishUntil(() => others.some(({ reads }) => reads(PARTITIONS)))]);
    const [second, third] = others[0].has(PARTITIONS) ? others : others.toReversed();
    await Promise.all([second.drain(), fleet.publishUntil(() => third.reads(PARTITIONS))]);
    await expectEachOnce(fleet, [first, ...others]);
  });

  test('in partition scope, state moves with its partition, and nothing is repeated', async () => {
    const fleet = await startFleet(createHub, 'partition');
    const first = fleet.join();
    await fleet.publishUntil(() => first.reads(PARTITIONS));
    const second = fleet.join();
    await fleet.publishUntil(() => first.reads(PARTITIONS / 2) && second.reads(PARTITIONS / 2));
    await Promise.all([first.drain(), fleet.publishUntil(() => second.reads(PARTITIONS))]);
    await expectEachOnce(fleet, [first, second]);
  });
}

describe('over AMQP', () => {
  async function createHub() {
    const hub = await startLocalHub({ hubs: { in: PARTITIONS } });
    onTestFinished(() => hub.close());
    const timing = { balanceIntervalMs: 500, ownershipExpiryMs: NEVER_MS };
    return {
      connectionString: hub.connectionString,
      optionsWith: (checkpoints) => ({
        connectionString: hub.connectionString,
        eventHub: 'in',
        checkpoints,
        ...timing,
      }),
      publish: (bodies) => bodies.map((body, id) => hub.publish('in', [body], { partitionId: String(id) })),
    };
  }

  plannedSuite(createHub);

  test('hub scope is refused beside a replica with no state, and starts once that has gone', async () => {
    const fleet = await startFleet(createHub, 'hub');
    const stateless = fleet.join({ steps: [] });
    await until(() => stateless.has(PARTITIONS));
    expect(await fleet.join().ended).toBe('state-group-shared');
    expect(stateless.has(PARTITIONS)).toBe(true);
    await stateless.drain();
    fleet.join();
    await fleet.publish();
    await fleet.untilHandled();
  });

  test("hub scope is refused beside the SDK's processor, which loses no partition", async () => {
    const { hub, container, join } = await startFleet(createHub, 'hub');
    const store = new BlobCheckpointStore(azurite.containerClient(container));
    const loadBalancingOptions = { strategy: 'greedy', updateIntervalInMs: 200 } as const;
    const stock = new EventHubConsumerClient('$Default', hub.connectionString, 'in', store, { loadBalancingOptions });
    onTestFinished(() => stock.close());
    const reading = new Set();
    const losses = [];
    stock.subscribe({
      processInitialize: async ({ partitionId }) => void reading.add(partitionId),
      processClose: async (reason) => void losses.push(reason),
      processEvents: async () => {},
      processError: async () => {},
    });
    await until(() => reading.size === PARTITIONS);
    expect([await join().ended, losses]).toEqual(['state-group-shared', []]);
  });

  test('a stand-by that is to stop when caught up does so once the reader has', async () => {
    const fleet = await startFleet(createHub, 'hub');
    const reader = fleet.join({ checkpointIntervalMs: 20 });
    await fleet.publishUntil(() => reader.reads(PARTITIONS));
    const standBy = fleet.join({ stopWhenCaughtUp: true });
    expect([await standBy.ended, standBy.handled()]).toEqual(['completed', 0]);
  });

  test.each(['hub', 'partition'])('in %s scope, a commit that a pause has held back is refused', async (scope) => {
    const fleet = await startFleet(createHub, scope);
    const storage = await startPausableStorage();
    const former = fleet.join({ ownerId: 'a', storagePort: storage.port });
    await fleet.publish();
    await fleet.untilHandled();
    storage.pause();
    void former.drain();
    await until(() => storage.heldCommits.length > 0);

    // Under the same id it need not wait for an expiry, and only the fence can tell the two apart.
    const next = fleet.join({ ownerId: 'a' });
    await fleet.publishUntil(() => next.reads(PARTITIONS));
    await fleet.untilHandled();
    await next.drain();
    storage.resume();
    expect(new Set(await Promise.all(storage.heldCommits))).toEqual(new Set([412]));
    await former.ended;

    fleet.outputs.length = 0;
    const handledBefore = fleet.expected.length;
    const last = fleet.join();
    await fleet.publish();
    await until(() => last.handled() >= PARTITIONS);
    expect(fleet.outputs.toSorted()).toEqual(fleet.expected.slice(handledBefore).toSorted());
  });
});

describe.runIf(canRunKafka('fleets with state over Kafka'))('over Kafka', () => {
  const kafka = useKafka();

  plannedSuite(async () => {
    const hub = await kafka.createHub(PARTITIONS);
    return {
      optionsWith: (stateStore) => ({ ...hub.options, stateStore }),
      publish: (bodies) => hub.produce(bodies.map((value, partition) => ({ partition, value }))),
    };
  });
});

/** A way to Azurite on which requests can be held back. They then land even if their sender has given up. */
async function startPausableStorage() {
  let pause;
  /** The status that each commit of state is answered with in the end. */
  const heldCommits = [];
  async function forward(incoming, outgoing, held) {
    const { method, url: path, headers } = incoming;
    const body = Buffer.concat(await incoming.toArray());
    await held;
    const sent = request({ host: '127.0.0.1', port: azurite.port, method, path, headers }).end(body);
    const [answer] = await once(sent, 'response');
    answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    return answer.statusCode;
  }
  const server = createServer((incoming, outgoing) => {
    const isCommit = incoming.method === 'PUT' && /\/state\/\w+\/head/.test(decodeURIComponent(incoming.url));
    const status = forward(incoming, outgoing, isCommit || heldCommits.length > 0 ? pause?.opened : undefined);
    if (isCommit && pause) heldCommits.push(status);
    status.catch(() => outgoing.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return {
    port: server.address().port,
    heldCommits,
    pause() {
      pause = gate();
    },
    resume: () => pause.open(),
  };
}
