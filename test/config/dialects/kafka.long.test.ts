import { expect, onTestFinished, test } from 'vitest';
import { canRunKafka, startKafka } from '../../helpers/kafka.mjs';
import { startTokenServer } from '../../helpers/token-server.mjs';
import { fixture, run, save, setEnv, trust } from './support.js';

test.runIf(canRunKafka('a VirtualMetric device over Kafka'))(
  'a VirtualMetric device reads over Kafka as a managed identity, and the group keeps its position',
  async () => {
    const kafka = await startKafka();
    const { ca, server } = kafka.certificates;
    const tokens = await startTokenServer({ ...server, ca: ca.cert });
    onTestFinished(() => Promise.all([kafka.close(), tokens.close()]));
    trust(ca.cert);
    setEnv({ ...tokens.env, NAMESPACE: 'localhost' });
    const topic = await kafka.createTopic(1, 'firings');
    await kafka.producer((producer) => producer.send({ topic, messages: [{ value: 'hot' }, { value: 'cold' }] }));

    const path = save(fixture('virtualmetric/device-kafka.yml'));
    expect((await run(path, kafka.options)).printed).toEqual(['hot', 'cold']);
    expect(tokens.issued[0]).toMatchObject({ flow: 'managed-identity', scope: 'https://localhost/.default' });
    expect((await run(path, kafka.options)).printed).toEqual([]);
  },
);
