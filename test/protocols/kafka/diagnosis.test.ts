import { expect, test } from 'vitest';
import { resolveConnection } from '../../../src/azure/connection.js';
import { diagnoseKafka } from '../../../src/protocols/kafka/diagnosis.js';
import { errorOfCode } from '../../../src/protocols/kafka/internals.js';

const connection = resolveConnection('test', {
  protocol: 'kafka',
  namespace: 'localhost',
  eventHub: 'logs',
  namedKey: { name: 'send', key: 'c2VjcmV0LWtleQ' },
});
const diagnose = (error) => diagnoseKafka(error, { connection, action: 'send', clientId: 'test' }, { api: 'Produce' });

// Apache Kafka cannot be made to give these answers as Event Hubs does. The rest are provoked in test/kafka.
test.each([
  [44, 'server-busy', 'throttled'],
  [43, 'compression-refused', 'fatal'],
  [7, 'timeout', 'weather'],
  [6, 'broker-unavailable', 'weather'],
  [999, 'service-error', 'weather'],
])("Kafka's error %i is %s", (errorCode, code, kind) => {
  expect(diagnose(errorOfCode(errorCode))).toMatchObject({ code, kind });
});

test('a key that the endpoint quotes back is struck out', () => {
  const refusal = Object.assign(errorOfCode(58), { message: `Bad password ${connection.signIn.connectionString}` });
  const { message, cause } = diagnose(refusal);
  expect(message).toContain('Bad password');
  expect(message + cause.stack).not.toContain('c2VjcmV0LWtleQ');
});
