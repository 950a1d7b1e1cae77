// The stage's process: it holds the hubs, makes the load and verifies the output, so that no relay pays for those.
import '../../test/helpers/loopback-only.mjs';
import { serve } from '../../dist/cli/bench/harness/child.js';
import { startCollector } from './collector.mjs';
import { Course } from './course.mjs';
import { openKafka, stopKafka } from './kafka.mjs';
import { openLocalHub } from './local-hub.mjs';
import { openNamespace } from './namespace.mjs';

const VENUES = { amqp: openLocalHub, kafka: openKafka, namespace: openNamespace };

const courses = new Map();
const collectors = new Map();

const calls = {
  async open(id, venueName, settings) {
    const venue = await VENUES[venueName](settings);
    const course = new Course(venue, { ...settings, partitions: venue.partitions ?? settings.partitions });
    courses.set(id, course);
    if (settings.tracing) collectors.set(id, await startCollector());
    return { ...venue.address, recordBytes: course.records.recordBytes, otlpUrl: collectors.get(id)?.url };
  },
  load: (id, count) => courses.get(id).load(count),
  trickle: (id, count, perSecond) => courses.get(id).trickle(count, perSecond),
  rewind: (id) => courses.get(id).rewind(),
  finish: (id) => courses.get(id).finish(),
  inspect: (id) => courses.get(id).inspect(),
  forget: (id) => void [...courses.get(id).venue.take()],
  checkNoMore: (id) => courses.get(id).checkNoMore(),
  checkCommits: (id) => courses.get(id).venue.checkCommits?.(),
  exportedBytes: (id) => collectors.get(id).bytes(),
  async close(id) {
    collectors.get(id)?.close();
    await courses.get(id)?.close();
    collectors.delete(id);
    courses.delete(id);
  },
};

serve(calls, stopKafka);
// Ctrl-C reaches the bench too, whose exit ends this process in good order.
process.on('SIGINT', () => {});
