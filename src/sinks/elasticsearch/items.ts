// What the reply to a bulk request says of each record. Its reasons quote values, so they are matched and never passed on.
import type { Finding } from '../../azure/diagnosis/failure.js';
import { BUSY, misconfigured } from '../../protocols/http/reply.js';

export interface BulkItem {
  readonly status: number;
  readonly error?: {
    readonly type?: string;
    readonly reason?: string;
    readonly caused_by?: { readonly reason?: string };
    /** Set by an ingest pipeline. */
    readonly header?: { readonly processor_type?: unknown };
  };
}

export type Judgement =
  | 'stored'
  /** It blames the record. If it is not sure, the index may be at fault, and would then refuse every record. */
  | { readonly reason: string; readonly isSure: boolean }
  /** It blames something else, and so the record waits. */
  | { readonly finding: Partial<Finding> };

/** These are a record's own fault. */
const RECORD_ERRORS: ReadonlySet<string> = new Set([
  'mapper_parsing_exception',
  'document_parsing_exception',
  'strict_dynamic_mapping_exception',
  // These come from an ingest pipeline, some with status 500.
  'fail_processor_exception',
  'script_exception',
  'json_parse_exception',
  'x_content_parse_exception',
]);

/** Each is matched at the start of a reason, where no record can put its own words. */
const RECORD_FAULTS: readonly (readonly [RegExp, string])[] = [
  [/^Duplicate field/, 'an object has two members of one name'],
  [/^Limit of total fields/, 'its new fields would take the index past index.mapping.total_fields.limit'],
  [/^(The depth of the|Limit of mapping depth)/, 'it is nested deeper than index.mapping.depth.limit'],
  [/^Document contains at least one immense term/, 'a keyword is longer than 32,766 bytes'],
  [/^mapping set to strict/, 'it has a field that the strict mapping lacks'],
  [/^Field \[\w+\] is a metadata field/, 'it has a member with a reserved name, such as _id'],
  [/^(field name cannot|object field starting or ending)/, "a member's name is empty, or has a stray dot"],
  [
    /^(documents must contain a single-valued timestamp|data stream timestamp field)/,
    'a data stream needs a time in @timestamp, so rename or set that member',
  ],
];
/** It gives the field's name in the mapping, unless that looks more like data than like a name. */
const MISFIT =
  /^(?:failed to parse field|object mapping for|mapper|can't merge a non object mapping|Could not dynamically add mapping for field) \[(?:([a-z_@][\w.]{0,99})\])?/i;

export function isBulkItem(item: unknown): item is BulkItem {
  return typeof Object(item).status === 'number';
}

/** `index` is the option's text, since the name that came of it holds fields of the record. */
export function judgeItem({ status, error }: BulkItem, index: string): Judgement {
  const { type = '', reason = '', caused_by: cause, header } = error ?? {};
  // The id is taken, so this is a repeat.
  if (status === 200 || status === 201 || type === 'version_conflict_engine_exception') return 'stored';
  const finding = indexFinding(status, type, reason, index);
  if (finding) return { finding };
  const name = /^\w{1,64}$/.test(type) ? type : 'an error';
  const fault = faultIn([cause?.reason ?? '', reason]);
  const isSure = RECORD_ERRORS.has(type) || Boolean(fault ?? header?.processor_type);
  // A 500 may be the cluster's own, as is the mapper_exception for an update of the mapping that timed out.
  if (status === 400 || (status === 500 && isSure)) {
    return { reason: `The index refused it with ${name}${fault ? `: ${fault}` : ''}.`, isSure };
  }
  const problem = `did not store a record in ${index}: status ${status}, with ${name}`;
  if (status === 429) return { finding: { ...BUSY, problem } };
  const cure = "Look at the cluster's health, and in its log.";
  if (status >= 500) return { finding: { code: 'destination-failed', kind: 'weather', problem, cure } };
  return { finding: misconfigured(problem, 'index', cure) };
}

export function mayNotWrite(index: string): Finding {
  return {
    code: 'destination-unauthorized',
    kind: 'access',
    problem: `does not let this sign-in write to ${index}`,
    setting: 'index',
    cure: 'Give it the privileges create_doc and auto_configure there; in OpenSearch, index and create_index.',
  };
}

function indexFinding(status: number, type: string, reason: string, index: string): Finding | undefined {
  const unwritable = (why: string, cure: string): Finding => ({
    code: 'index-not-writable',
    kind: status === 429 || status >= 500 ? 'weather' : 'access',
    problem: `cannot write to ${index}, since ${why}`,
    setting: 'index',
    cure,
  });
  switch (type) {
    case 'index_closed_exception':
      return unwritable('it is closed', 'Open it.');
    case 'index_not_found_exception':
      return unwritable('it does not exist', 'Create it, or allow it in action.auto_create_index.');
    case 'cluster_block_exception':
      if (status === 429) return unwritable('a disk is nearly full', 'Free some space on its nodes.');
      return unwritable('writes are blocked', "Look at its index.blocks settings, and at the cluster's health.");
  }
  if (status === 401 || status === 403) return mayNotWrite(index);
  if (/^Validation Failed: .*shards open/.test(reason)) {
    return unwritable('the cluster has all the shards that it may', 'Delete old indices, or name fewer new ones.');
  }
  if (/^no write index is defined/.test(reason)) {
    return unwritable('that alias has no write index', 'Set is_write_index on one of its indices.');
  }
  if (/^(pipeline with id|Pipeline processor configured for non-existent)/.test(reason)) {
    return misconfigured(`lacks the ingest pipeline for ${index}`, 'pipeline', 'Create it, or correct its name.');
  }
  return undefined;
}

function faultIn(reasons: readonly string[]): string | undefined {
  // Elasticsearch 8 puts a line and a column first.
  for (const reason of reasons.map((text) => text.replace(/^\[\d+:\d+\] /, ''))) {
    const known = RECORD_FAULTS.find(([pattern]) => pattern.test(reason));
    if (known) return known[1];
    const misfit = MISFIT.exec(reason);
    if (misfit) return `${misfit[1] ? `the field ${misfit[1]}` : 'a field'} does not fit its type in the mapping`;
  }
  return undefined;
}
