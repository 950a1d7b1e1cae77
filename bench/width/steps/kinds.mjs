// The records that steps are timed on, and the fields of each that they work on.

/** A path for rxhub, and the same for plain code: `parentIn(record)[name]`. */
function field(...names) {
  const [outer, name] = names.length > 1 ? names : [undefined, names[0]];
  const parentIn = outer ? (record) => record[outer] : (record) => record;
  return { path: `$.${names.join('.')}`, name, parentIn, of: (record) => parentIn(record)[name] };
}

export const KEYS = 100;

/** `size` is that of a library case. A process gets more, so that its start does not drown the difference. */
export const KINDS = {
  'sign-ins': {
    size: 150,
    processSize: 1200,
    events: 'batches',
    key: field('resourceId'),
    id: field('correlationId'),
    text: field('properties', 'userPrincipalName'),
    number: field('properties', 'processingTimeInMilliseconds'),
    label: field('category'),
    commonLabel: 'SignInLogs',
  },
  iot: {
    size: 3000,
    processSize: 20_000,
    events: 'single',
    key: field('deviceId'),
    id: field('id'),
    text: field('deviceId'),
    number: field('watts'),
    label: field('status'),
    commonLabel: 'ok',
  },
};

/** What plain code makes of an event. */
export function recordsIn(text) {
  const value = JSON.parse(text);
  return value.records ?? [value];
}
