// A broker takes seconds to start, so every quick suite that needs one runs from this file.
import { describe } from 'vitest';
import { canRunKafka } from '../../helpers/kafka.mjs';
import { useKafka } from '../../helpers/kafka-hubs.js';
import { sinkSuite } from '../../suites/sink-suite.js';
import { sourceSuite } from '../../suites/source-suite.js';
import { otlpSuite } from '../../telemetry/otlp-suite.js';
import { diagnosisSuite } from './diagnosis-suite.js';
import { groupSuite } from './group-suite.js';
import { lagSuite } from './lag-suite.js';
import { readingSuite } from './reading-suite.js';
import { relaySuite } from './relay-suite.js';

describe.runIf(canRunKafka('the source, sink, group and diagnosis suites over Kafka'))('Apache Kafka', () => {
  const kafka = useKafka();

  sourceSuite('Kafka', kafka);
  sinkSuite('Kafka', {
    async createHub(partitionCount) {
      const { sinkOptions, read } = await kafka.createHub(partitionCount);
      return { options: sinkOptions, read };
    },
  });
  readingSuite(kafka);
  relaySuite(kafka);
  groupSuite(kafka);
  diagnosisSuite(kafka);
  lagSuite(kafka);
  otlpSuite({ system: 'kafka', settle: 'commit' }, async (event) => {
    const [input, output] = [await kafka.createHub(1), await kafka.createHub(1)];
    await input.publish('0', [event]);
    return { source: input.options, sink: output.sinkOptions, read: output.read };
  });
});
