// Each step three times: from the library, in a config, and as plain code. This file loads no part of rxhub, since
// the baseline's script imports it.
import { createHmac, createSecretKey, hash } from 'node:crypto';
import { readFileSync } from 'node:fs';

/**
 * @typedef {object} Step Its functions are given one of KINDS, with the path of a lookup `table` and the `source`'s name.
 * @property {string[]} [covers] Its names in the library and in a config, beside its own.
 * @property {(rxhub: object, kind: object) => unknown} library An operator, or a list of them.
 * @property {(kind: object) => unknown} [config] A step, or a list of them.
 * @property {(kind: object) => Plain | Promise<Plain>} plain
 * @property {(record: object, number: number, kind: object) => object} [reshape] Makes its input of the usual records.
 * @property {'batches' | 'lines' | 'single'} [events] How records are put into events, if not as their kind's are.
 * @property {string[]} [kinds]
 * @property {boolean} [isUnordered] The order of its output is not that of its input.
 * @property {boolean} [isMemberOrderFree] Plain code would pay extra to put members where rxhub does, so it need not.
 * @property {boolean} [needsPlace] Plain code is told where each record came from.
 * @property {boolean} [isText] Plain code is given text, and parses nothing.
 * @property {boolean} [isAsync] Plain code gives promises.
 * @property {string} [against] What plain code does, if more or less than to parse and stringify.
 *
 * @callback Plain Is given each parsed record, and gives the value to write, if any. Its `end` gives any last ones.
 */

const SECRET = 'a key for the bench, and nothing else';
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const NUMBER_AFTER_DASH = /-\d{3,}/g;
const EMAIL = /[\w.-]{1,64}@[\w.-]{1,200}/g;
const FLOW = 'timestamp sourceIp destinationIp sourcePort destinationPort protocol direction state encryption';
const FLOW_FIELDS = `${FLOW} packetsSent bytesSent packetsReceived bytesReceived`.split(' ');

const unchanged = () => (record) => record;
const changing = (change) => (record, place) => {
  change(record, place);
  return record;
};
const withEnv = () =>
  changing((record) => {
    record.env = 'prod';
  });

/** @type {Record<string, Step>} */
const EDITS = {
  set: {
    covers: ['setFields'],
    library: ({ setFields }) => setFields({ '$.env': 'prod' }),
    config: () => ({ set: { '$.env': 'prod' } }),
    plain: withEnv,
  },
  remove: {
    covers: ['removeFields'],
    library: ({ removeFields }, { text }) => removeFields([text.path]),
    config: ({ text }) => ({ remove: [text.path] }),
    plain: ({ text }) =>
      changing((record) => {
        // Quicker than `delete`, and written alike.
        text.parentIn(record)[text.name] = undefined;
      }),
  },
  select: {
    covers: ['selectFields'],
    library: ({ selectFields }, { id, label }) => selectFields([id.path, label.path, '$.time']),
    config: ({ id, label }) => ({ select: [id.path, label.path, '$.time'] }),
    isMemberOrderFree: true,
    plain:
      ({ id, label }) =>
      (record) => ({ [id.name]: id.of(record), [label.name]: label.of(record), time: record.time }),
  },
  rename: {
    covers: ['renameFields'],
    library: ({ renameFields }, { text }) => renameFields({ [text.path]: '$.subject' }),
    config: ({ text }) => ({ rename: { [text.path]: '$.subject' } }),
    isMemberOrderFree: true,
    plain: ({ text }) =>
      changing((record) => {
        record.subject = text.of(record);
        text.parentIn(record)[text.name] = undefined;
      }),
  },
  mask: {
    covers: ['maskField'],
    library: ({ maskField }, { text }) => maskField({ path: text.path, pattern: NUMBER_AFTER_DASH }),
    config: ({ text }) => ({ mask: { path: text.path, pattern: NUMBER_AFTER_DASH.source } }),
    plain: ({ text }) =>
      changing((record) => {
        text.parentIn(record)[text.name] = text.of(record).replace(NUMBER_AFTER_DASH, '***');
      }),
  },
  'mask-all': {
    library: ({ maskField }) => maskField({ path: '$', pattern: EMAIL }),
    config: () => ({ mask: { path: '$', pattern: EMAIL.source } }),
    plain: () => maskAll,
  },
  hash: {
    covers: ['hashField'],
    library: ({ hashField }, { text }) => hashField({ path: text.path, key: SECRET }),
    config: ({ text }) => ({ hash: { path: text.path, key: SECRET } }),
    plain({ text }) {
      const key = createSecretKey(Buffer.from(SECRET));
      return changing((record) => {
        text.parentIn(record)[text.name] = createHmac('sha256', key).update(text.of(record)).digest('hex');
      });
    },
  },
  lookup: {
    library: ({ lookup }, { key, table }) => lookup({ file: table, by: key.path, into: '$.asset' }),
    config: ({ key, table }) => ({ lookup: { file: table, by: key.path, into: '$.asset' } }),
    plain({ key, table }) {
      const rows = new Map(JSON.parse(readFileSync(table, 'utf8')).map((row) => [row.key, row]));
      return changing((record) => {
        record.asset = rows.get(key.of(record));
      });
    },
  },
  addOrigin: {
    library: ({ addOrigin }) => addOrigin(),
    config: () => 'addOrigin',
    plain: ({ source }) =>
      changing((record, { sequenceNumber, offset, enqueuedTime, index }) => {
        record._origin = { hub: source, partitionId: '0', sequenceNumber, offset, enqueuedTime, index };
      }),
    needsPlace: true,
  },
  normalize: {
    kinds: ['sign-ins'],
    library: ({ normalize }) => normalize({ format: 'ecs' }),
    config: () => ({ normalize: { format: 'ecs' } }),
    isMemberOrderFree: true,
    plain: () => toEcs,
  },
  'normalize-own': {
    kinds: ['iot'],
    library: ({ normalize }) => normalize({ format: 'ecs', fields: { '$.deviceId': '$.host.id' } }),
    config: () => ({ normalize: { format: 'ecs', fields: { '$.deviceId': '$.host.id' } } }),
    isMemberOrderFree: true,
    plain: () =>
      changing((record) => {
        record['@timestamp'] = record.time;
        record.host = { id: record.deviceId };
        record.time = undefined;
        record.deviceId = undefined;
      }),
  },
  decodeField: {
    reshape: ({ time, ...rest }) => ({ time, log: JSON.stringify(rest) }),
    library: ({ decodeField }) => decodeField('$.log'),
    config: () => ({ decodeField: '$.log' }),
    plain: () =>
      changing((record) => {
        record.log = JSON.parse(record.log);
      }),
  },
  decodeFlowTuple: {
    kinds: ['iot'],
    events: 'batches',
    reshape: ({ time, watts }, number) => ({
      time,
      rule: 'DefaultRule_AllowInternetOutBound',
      flowTuple: `${Date.parse(time)},10.0.0.${number % 251},203.0.113.9,${20_000 + watts},443,6,O,E,NX,3,${watts},2,${number}`,
    }),
    library: ({ decodeFlowTuple }) => decodeFlowTuple(),
    config: () => 'decodeFlowTuple',
    plain: () =>
      changing((record) => {
        const cells = record.flowTuple.split(',');
        record.flowTuple = {};
        cells.forEach((cell, index) => {
          record.flowTuple[FLOW_FIELDS[index]] = /^\d+$/.test(cell) ? Number(cell) : cell;
        });
      }),
  },
  wrap: {
    events: 'single',
    config: () => ({ wrap: 'message' }),
    isText: true,
    against: 'stringify',
    plain: () => (message) => ({ message }),
  },
  envelope: {
    events: 'single',
    config: () => ({ envelope: 'json' }),
    needsPlace: true,
    plain:
      () =>
      (body, { offset, sequenceNumber, enqueuedTime }) => ({
        partitionId: '0',
        offset,
        sequenceNumber,
        enqueuedTime,
        properties: {},
        systemProperties: {},
        body,
      }),
  },
};

/** @type {Record<string, Step>} */
const CHOICES = {
  splitRecords: { events: 'batches', library: () => [], config: () => [], plain: unchanged },
  decode: {
    events: 'lines',
    library: ({ decode }) => decode({ encoding: 'json-lines' }),
    config: () => ({ decode: { encoding: 'json-lines' } }),
    plain: unchanged,
  },
  keep: {
    covers: ['filterValue', 'drop'],
    library: ({ filterValue }, { label, commonLabel }) =>
      filterValue((record) => record.get(label.path) === commonLabel),
    config: ({ label, commonLabel }) => ({ keep: { fields: { [label.path]: commonLabel } } }),
    plain:
      ({ label, commonLabel }) =>
      (record) =>
        label.of(record) === commonLabel ? record : undefined,
  },
  sample: {
    covers: ['sampleValue'],
    library: ({ sampleValue }, { id }) => sampleValue({ rate: 0.5, by: id.path }),
    config: ({ id }) => ({ sample: { rate: 0.5, by: id.path } }),
    plain:
      ({ id }) =>
      (record) =>
        hash('sha256', id.of(record)) < '8' ? record : undefined,
  },
  groupByKey: {
    library: ({ groupByKey }, { key }) => groupByKey(key.path),
    config: ({ key }) => ({ groupByKey: key.path }),
    isUnordered: true,
    plain: unchanged,
  },
  withFlushes: { library: ({ withFlushes }) => withFlushes((records) => records), plain: unchanged },
};

/** @type {Record<string, Step>} */
const CALLBACKS = {
  mapValue: {
    library: ({ mapValue }) => mapValue((record) => record.set('$.env', 'prod')),
    plain: withEnv,
  },
  'mapValue-json': {
    library({ mapValue }) {
      const change = withEnv();
      return mapValue((record) => change(record.json()));
    },
    plain: withEnv,
  },
  flatMapValue: {
    library: ({ flatMapValue }) => flatMapValue((record) => [record.set('$.env', 'prod')]),
    plain: withEnv,
  },
  'flatMapValue-async': {
    library: ({ flatMapValue }) => flatMapValue(async (record) => record.set('$.env', 'prod')),
    isAsync: true,
    plain() {
      const change = withEnv();
      return async (record) => change(record);
    },
  },
  parseValue: {
    library: async ({ parseValue }, kind) => parseValue(await schemaOf(kind)),
    against: 'parse, zod, stringify',
    async plain(kind) {
      const schema = await schemaOf(kind);
      return (record) => schema.parse(record);
    },
  },
};

const BY_THE_MINUTE = { name: 'per-minute', time: '$.time' };

/** @type {Record<string, Step>} */
const STATEFUL = {
  distinct: {
    covers: ['distinctValue'],
    reshape: (record, number, { id }) => (number % 4 ? record : { ...record, [id.name]: 'a repeat' }),
    library: ({ distinctValue }, { id }) => distinctValue({ name: 'once', by: id.path, ttlMs: DAY_MS }),
    config: ({ id }) => ({ distinct: { name: 'once', by: id.path, ttl: '24h' } }),
    plain({ id }) {
      const expiries = new Map();
      return (record) => {
        const now = Date.now();
        if (expiries.get(id.of(record)) > now) return undefined;
        expiries.set(id.of(record), now + DAY_MS);
        return record;
      };
    },
  },
  window: {
    covers: ['timeWindow'],
    // A source of values goes by the host's clock, so its records must be recent.
    reshape: (record, number) => ({ ...record, time: new Date(Date.now() - DAY_MS / 2 + 7 * number).toJSON() }),
    library: ({ groupByKey, timeWindow }, { key, number }) => [
      groupByKey(key.path),
      timeWindow({
        ...BY_THE_MINUTE,
        sizeMs: MINUTE_MS,
        maxLatenessMs: DAY_MS,
        initial: () => ({ count: 0, sum: 0 }),
        reduce: (totals, record) => addTo(totals, record.get(number.path)),
      }),
    ],
    config: ({ key, number }) => [
      { groupByKey: key.path },
      {
        window: {
          ...BY_THE_MINUTE,
          size: '1m',
          maxLateness: '0s',
          aggregates: { count: 'count', sum: { sum: number.path } },
        },
      },
    ],
    isUnordered: true,
    against: 'parse, a Map',
    plain: plainWindows,
  },
  actor: {
    library: ({ groupByKey, actor }, { key, number }) => [
      groupByKey(key.path),
      actor({
        name: 'totals',
        initial: () => ({ count: 0, sum: 0 }),
        onRecord(totals, record, { key, emit }) {
          addTo(totals, record.get(number.path));
          emit({ key, count: totals.count, sum: totals.sum });
        },
      }),
    ],
    plain({ key, number }) {
      const states = new Map();
      return (record) => {
        const name = key.of(record);
        const totals = states.get(name) ?? states.set(name, { count: 0, sum: 0 }).get(name);
        addTo(totals, number.of(record));
        return { key: name, count: totals.count, sum: totals.sum };
      };
    },
  },
};

export const STEPS = { ...EDITS, ...CHOICES, ...CALLBACKS, ...STATEFUL };

/** Strings only, where rxhub looks at names and numbers too. */
function maskAll(value) {
  if (typeof value === 'string') return value.replace(EMAIL, '***');
  if (typeof value === 'object') for (const name in value) value[name] = maskAll(value[name]);
  return value;
}

function toEcs({
  time,
  operationName,
  category,
  resultType,
  Level,
  callerIpAddress,
  identity,
  correlationId,
  ...rest
}) {
  rest['@timestamp'] = time;
  rest.event = { action: operationName, provider: category, outcome: resultType };
  rest.log = { level: Level };
  rest.source = { ip: callerIpAddress, user: { name: identity } };
  rest.trace = { id: correlationId };
  return rest;
}

const schemas = new Map();

/** Made once, since zod compiles a schema as it first uses it. */
async function schemaOf({ id, label }) {
  const { z } = await import('zod');
  if (!schemas.has(id.name)) {
    schemas.set(id.name, z.looseObject({ time: z.iso.datetime(), [id.name]: z.string(), [label.name]: z.string() }));
  }
  return schemas.get(id.name);
}

function addTo(totals, number) {
  totals.count++;
  totals.sum += number;
}

function plainWindows({ key, number }) {
  const minutes = new Map();
  const add = (record) => {
    const start = Math.floor(Date.parse(record.time) / MINUTE_MS) * MINUTE_MS;
    const byKey = minutes.get(start) ?? minutes.set(start, new Map()).get(start);
    const name = key.of(record);
    addTo(byKey.get(name) ?? byKey.set(name, { count: 0, sum: 0 }).get(name), number.of(record));
  };
  const end = () =>
    [...minutes].flatMap(([start, byKey]) =>
      [...byKey].map(([key, value]) => ({ key, start: new Date(start), end: new Date(start + MINUTE_MS), value })),
    );
  return Object.assign(add, { end });
}
