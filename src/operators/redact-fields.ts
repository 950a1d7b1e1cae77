// The steps that take something out of a record. What one cannot redact it rejects, and what it has taken out reaches
// no later dead letter.
import { createHash, createHmac, createSecretKey } from 'node:crypto';
import { z } from 'zod';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { patternSchema } from '../records/conditions/schema.js';
import { sliceOf } from '../records/edits/container.js';
import { Draft, spliceable } from '../records/edits/draft.js';
import { holds, mayHide } from '../records/edits/hiding.js';
import { Mask } from '../records/edits/mask.js';
import { locate, Name } from '../records/outline.js';
import { compileEditPath, type EditPath, keySpelled, WHOLE_RECORD, whyNotEditPath } from '../records/path.js';
import { edited, type Payload } from '../records/payload.js';
import type { ByteSlice } from '../support/byte-slice.js';
import { parseOptions } from '../support/options.js';
import { counted } from '../support/units.js';
import { payloadStep, type RecordOperator } from './step.js';

export interface MaskFieldOptions {
  /** `$` is the whole record. */
  readonly path: string;
  /** Every match is replaced. */
  readonly pattern: string | RegExp;
  /** Taken as it is, with no `$1`. Default `***`. */
  readonly replacement?: string | undefined;
  readonly ignoreCase?: boolean | undefined;
}

export interface HashFieldOptions {
  readonly path: string;
  /** A secret of at least 16 bytes. Whoever has it can test guesses at the values. */
  readonly key: string | Uint8Array;
}

const ENVELOPE = new Name('records');
const UNSPLIT = 'The field may be inside $.records, where the path does not lead. Put splitRecords first.';
const MIN_KEY_BYTES = 16;
const WEAK_KEY = `is too short to keep values from being guessed. Use at least ${MIN_KEY_BYTES} random bytes, as from openssl rand -hex 32`;

function pathSchema(whyNot: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const message = whyNot(text);
    if (message) context.addIssue({ code: 'custom', message });
  });
}

const fieldPath = pathSchema(whyNotEditPath);
const isStrong = (key: string | Uint8Array): boolean =>
  Buffer.byteLength(typeof key === 'string' ? key.trim() : key) >= MIN_KEY_BYTES;

export const pathsSchema: z.ZodType<string[]> = z.array(fieldPath).min(1, 'is empty');

const maskShape = {
  path: pathSchema((text) => (text === WHOLE_RECORD.text ? undefined : whyNotEditPath(text))),
  replacement: z.string().optional(),
  ignoreCase: z.boolean().optional(),
};

/** As a config can write them: with no `RegExp` and no bytes. */
export const maskSchema: z.ZodType<MaskFieldOptions> = z.strictObject({ ...maskShape, pattern: patternSchema });
export const hashSchema: z.ZodType<HashFieldOptions> = z.strictObject({
  path: fieldPath,
  key: z.string().refine(isStrong, WEAK_KEY),
});

const maskOptions = z.strictObject({ ...maskShape, pattern: patternSchema.or(z.instanceof(RegExp)) });
const hashOptions = z.strictObject({
  path: fieldPath,
  key: z.union([z.string(), z.instanceof(Uint8Array)], 'expected text or bytes').refine(isStrong, WEAK_KEY),
});

/**
 * Removes all that the paths can match, as `Payload.remove` does.
 *
 * @example removeFields(['$.identity.claims', '$.targets[*].email'])
 */
export function removeFields(paths: readonly string[]): RecordOperator<unknown, Payload> {
  const compiled = parseOptions('removeFields', pathsSchema, paths).map(compileEditPath);
  return redacting('removeFields', compiled, { hidesChosenKey: false }, (draft) => {
    const removed = draft.remove(compiled);
    return takenOut(removed);
  });
}

/**
 * Keeps only what the paths can match, where it is in the record.
 *
 * @example selectFields(['$.time', '$.properties.status', '$.targets[*].id'])
 */
export function selectFields(paths: readonly string[]): RecordOperator<unknown, Payload> {
  const compiled = parseOptions('selectFields', pathsSchema, paths).map(compileEditPath);
  return redacting('selectFields', compiled, { hidesChosenKey: false }, (draft, whole) => {
    const isFound = draft.select(compiled);
    return { isFound, betrays: (key) => !holds(sliceOf(draft.root.value), key) && holds(whole, key) };
  });
}

/**
 * Replaces each match of the pattern in all that the path can match. In an object or an array, that is every string,
 * name and number. A record on which the pattern takes over two seconds is rejected.
 *
 * @example maskField({ path: '$.message', pattern: /\b\d{13,19}\b/ })
 */
export function maskField(options: MaskFieldOptions): RecordOperator<unknown, Payload> {
  const { path, pattern, replacement = '***', ignoreCase } = parseOptions('maskField', maskOptions, options);
  const paths = [path === WHOLE_RECORD.text ? WHOLE_RECORD : compileEditPath(path)];
  const { source, flags } = new RegExp(pattern);
  const mask = new Mask(new RegExp(source, ignoreCase ? `${flags.replace('i', '')}i` : flags), replacement);
  return redacting('maskField', paths, { hidesChosenKey: true }, (draft) => {
    const fields = draft.reach(paths);
    const matches = new Set<string>();
    const values = fields.map(({ value }) => sliceOf(value));
    const masked = mask.apply(values, (match) => matches.add(match.toLowerCase()));
    for (const [index, field] of fields.entries()) if (masked[index]) draft.replace(field, masked[index]);
    const betrays = (key: string): boolean => [...matches].some((match) => key.toLowerCase().includes(match));
    return { isFound: fields.length > 0, betrays };
  });
}

/**
 * Replaces all that the path can match with its HMAC-SHA256 in hex, so that equal values can still be joined. It is
 * taken of a string's text, and of any other value's JSON. Null stays null.
 *
 * @example hashField({ path: '$.properties.userPrincipalName', key: process.env.HASH_KEY })
 */
export function hashField(options: HashFieldOptions): RecordOperator<unknown, Payload> {
  const { path, key } = parseOptions('hashField', hashOptions, options);
  const paths = [compileEditPath(path)];
  const secret = createSecretKey(Buffer.from(key));
  const hash = (text: string): string => createHmac('sha256', secret).update(text).digest('hex');
  return redacting('hashField', paths, { hidesChosenKey: true, digest: hash }, (draft) => {
    const values = draft.reach(paths).map((field) => {
      const value = sliceOf(field.value);
      const text = keySpelled(value);
      if (text !== undefined) draft.replace(field, spliceable(hash(text)));
      return value;
    });
    return takenOut(values);
  });
}

interface Redaction {
  /** Whether the paths matched anything. */
  readonly isFound: boolean;
  /** Whether a key would give away what was taken out of its record. */
  betrays(key: string): boolean;
}

function takenOut(values: readonly ByteSlice[]): Redaction {
  return { isFound: values.length > 0, betrays: (key) => values.some((value) => holds(value, key)) };
}

/** A key that betrays a value is replaced by a digest, which keeps the same records together. */
interface KeyPolicy {
  /** Whether that goes for a key from `groupByKey` too. People key by a field and then drop it, to save its bytes. */
  readonly hidesChosenKey: boolean;
  readonly digest?: (key: string) => string;
}

function redacting(
  name: string,
  paths: readonly EditPath[],
  policy: KeyPolicy,
  redact: (draft: Draft, whole: ByteSlice) => Redaction,
): RecordOperator<unknown, Payload> {
  let hasMatched = false;
  return payloadStep(
    name,
    (record) => {
      const draft = Draft.of(record.value);
      const whole = sliceOf(draft.root.value);
      const redaction = redact(draft, whole);
      if (!redaction.isFound && isInEnvelope(whole, paths)) return record.reject(UNSPLIT);
      hasMatched ||= redaction.isFound;
      hideKeys(record, redaction, policy);
      return record.replace(edited(record.value, draft)).forgetOriginal();
    },
    {
      isDispelledBy: () => hasMatched,
      afterRecords: 10_000,
      warning: (records) =>
        `${paths.map(({ text }) => text).join(', ')} matched nothing in ${counted(records, 'record')}. ` +
        'Check the path, and that events are split before it.',
    },
  );
}

/** Left unsplit, a batch of Azure's logs would pass with all that the step was meant to take out. */
function isInEnvelope(event: ByteSlice, paths: readonly EditPath[]): boolean {
  const records = locate(event, [ENVELOPE]);
  if (!records) return false;
  return paths.some(({ steps }) => {
    const names = steps.filter((step) => step instanceof Name);
    const field = names.at(-1);
    return field !== undefined && !names[0]?.fits(ENVELOPE.text) && mayHide(records, field);
  });
}

function hideKeys(
  record: TrackedRecord<Payload>,
  { betrays }: Redaction,
  { hidesChosenKey, digest = sha256 }: KeyPolicy,
): void {
  const { inheritedKey } = record;
  if (inheritedKey && betrays(inheritedKey)) record.replaceInheritedKey(digest(inheritedKey));
  const chosen = hidesChosenKey && record.key !== record.inheritedKey ? (record.wholeKey ?? record.key) : undefined;
  if (chosen && betrays(chosen)) record.rekey(digest(chosen));
}

function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}
