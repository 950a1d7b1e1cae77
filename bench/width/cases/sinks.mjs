// Each sink, fed from a file of JSON lines, beside a script that parses the lines and sends the same bytes.
import { createWriteStream, readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { lastValueFrom } from 'rxjs';
import * as rxhub from '../../../dist/index.js';
import { forEachKind, linesOf, saved } from './inputs/files.mjs';
import { startServer, takeBodies } from './inputs/server.mjs';
import { asLines, lineBatches } from './plain/files.mjs';

const BATCH = { records: 1000, characters: 900_000 };
const RULE = { ruleId: `dcr-${'0'.repeat(32)}`, stream: 'Custom-Logs_CL' };
const credential = { getToken: async () => ({ token: 'token', expiresOnTimestamp: Date.now() + 3_600_000 }) };
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const agent = new Agent({ keepAlive: true });
const compress = promisify(gzip);

const pour = (path, sink) => lastValueFrom(rxhub.fromFile(path).pipe(rxhub.batchWindow(), rxhub.sendBatches(sink)));
const linesIn = (bodies) => Buffer.concat(bodies).toString().trimEnd().split('\n');

/** The values of a file, in batches as large as ours. */
async function* batchesOf(path) {
  let values = [];
  let characters = 0;
  for await (const lines of lineBatches(path)) {
    for (const line of lines) {
      characters += line.length;
      if (values.push(JSON.parse(line)) < BATCH.records && characters < BATCH.characters) continue;
      yield values;
      [values, characters] = [[], 0];
    }
  }
  if (values.length > 0) yield values;
}

async function post(url, body, compression) {
  const bytes = compression === 'none' ? body : await compress(body, { level: 1, chunkSize: 2 ** 18 });
  const headers = compression === 'none' ? {} : { 'content-encoding': 'gzip' };
  const response = await new Promise((resolve, reject) => {
    request(url, { method: 'POST', agent, headers }, resolve).on('error', reject).end(bytes);
  });
  return text(response);
}

let documents = 0;
const actionFor = (path) => ({
  create: { _index: 'logs', _id: `0123456789abcdef/${path}/0/${documents++}/${Date.now()}/0` },
});

const SERVICES = {
  http: { sink: (options) => rxhub.toHttp(options), path: '/', bodyOf: asLines },
  splunk: {
    sink: (options) => rxhub.toSplunk({ ...options, token: 'token', sourcetype: 'azure' }),
    path: '/services/collector/event',
    bodyOf: (values) =>
      asLines(values.map((event) => ({ time: Date.parse(event.time) / 1000, sourcetype: 'azure', event }))),
  },
  elasticsearch: {
    sink: (options) => rxhub.toElasticsearch({ ...options, index: 'logs' }),
    path: '/_bulk',
    bodyOf: (values, path) => asLines(values.flatMap((value) => [actionFor(path), value])),
    isStored: (reply) => JSON.parse(reply).items.every(({ create }) => create.status === 201),
    recordsIn: (bodies) => linesIn(bodies).map((line) => line.replace(/"_id":"[^"]+"/, '')),
  },
  'log-analytics': {
    sink: (options) => rxhub.toLogAnalytics({ ...options, ...RULE, credential }),
    path: '/dataCollectionRules',
    bodyOf: (values) => JSON.stringify(values),
    recordsIn: (bodies) => bodies.flatMap((body) => JSON.parse(body)).map((value) => JSON.stringify(value)),
  },
};

const overHttp = (kind, recordsIn = linesIn) => ({
  prepare: async (setting) => ({ path: saved(setting, 'in', linesOf(kind, setting)), url: await startServer(setting) }),
  before: takeBodies,
  outputOf: (_output, input) => recordsIn(takeBodies(input)).sort(),
});

function serviceCases([name, { sink, path: urlPath, bodyOf, isStored = () => true, recordsIn }]) {
  const caseWith = (compression) => (kind) => ({
    against: 'parse, stringify and post',
    ...overHttp(kind, recordsIn),
    ours: ({ path, url }) => pour(path, sink({ url, compression, logger })),
    async baseline({ path, url }) {
      for await (const values of batchesOf(path)) {
        if (!isStored(await post(url + urlPath, bodyOf(values, path), compression))) throw new Error('Not stored.');
      }
    },
  });
  return [
    ...forEachKind(`sink/${name}/gzip`, ['iot'], caseWith('gzip')),
    ...forEachKind(`sink/${name}/uncompressed`, [], caseWith('none')),
  ];
}

const containerAt = (url) => `${url}/account/archive?sv=2024-11-04&sp=rac&sig=signature`;

const blobCase = (kind) => ({
  against: 'parse, stringify, gzip and the SDK',
  ...overHttp(kind),
  ours: ({ path, url }) => pour(path, rxhub.toBlobs({ url: containerAt(url), logger })),
  async baseline({ path, url }) {
    const { ContainerClient } = await import('@azure/storage-blob');
    const blob = new ContainerClient(containerAt(url)).getAppendBlobClient('logs.ndjson.gz');
    await blob.create();
    for await (const values of batchesOf(path)) {
      const block = await compress(asLines(values));
      await blob.appendBlock(block, block.length);
    }
  },
});

const inFiles = (kind, names, read = (bytes) => bytes.toString()) => ({
  prepare: (setting) => saved(setting, 'in', linesOf(kind, setting)),
  outputOf: (_output, _input, { folder }) => names.map((name) => read(readFileSync(join(folder, name)))),
});

/** `textsOf` gives what each file gets of a batch. */
async function writeFiles(path, files, textsOf) {
  const streams = files.map((file) => createWriteStream(file));
  for await (const values of batchesOf(path)) textsOf(values).forEach((each, index) => void streams[index].write(each));
  await Promise.all(streams.map((stream) => finished(stream.end())));
}

const isEarly = (time) => time.at(-2) < '5';

const routeCase = (kind) => ({
  against: 'parse, stringify and write',
  ...inFiles(kind, ['early', 'late']),
  ours(path, { folder }) {
    const early = { when: (record) => isEarly(record.get('$.time')), sink: rxhub.toFile(join(folder, 'early')) };
    return pour(path, rxhub.routeTo([early, { sink: rxhub.toFile(join(folder, 'late')) }]));
  },
  baseline: (path, { folder }) =>
    writeFiles(path, [join(folder, 'early'), join(folder, 'late')], (values) =>
      [true, false].map((wanted) => asLines(values.filter(({ time }) => isEarly(time) === wanted))),
    ),
});

const REASON = 'It is not wanted.';

const deadLetterCase = (kind, size) => ({
  against: 'parse, stringify and write',
  size: size / 2,
  ...inFiles(kind, ['letters'], (bytes) => linesIn([bytes]).map((line) => JSON.parse(line).text)),
  ours(path, { folder }) {
    const source = rxhub.fromFile(path, { deadLetter: rxhub.toFile(join(folder, 'letters')), logger });
    return lastValueFrom(source.pipe(rxhub.sendBatches({ send: async (batch) => batch.reject(REASON) })), {
      defaultValue: undefined,
    });
  },
  baseline(path, { folder }) {
    let sequenceNumber = 0;
    const letterOf = (value) => ({
      format: 'rxhub-dead-letter',
      version: 2,
      reason: REASON,
      rejectedBy: 'sink',
      rejectedAt: new Date(),
      origin: { hub: path, partitionId: '0', sequenceNumber: sequenceNumber++, enqueuedTime: new Date() },
      text: JSON.stringify(value),
    });
    return writeFiles(path, [join(folder, 'letters')], (values) => [asLines(values.map(letterOf))]);
  },
});

export default [
  ...Object.entries(SERVICES).flatMap(serviceCases),
  ...forEachKind('sink/blobs', ['iot'], blobCase),
  ...forEachKind('sink/routeTo', ['iot'], routeCase),
  ...forEachKind('sink/dead-letters', ['iot'], deadLetterCase),
];
