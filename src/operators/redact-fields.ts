// The steps that take something out of a record. What one cannot redact it rejects, and what it has taken out reaches
// no later dead letter.
import { createHash, createHmac, createSecretKey } from 'node:crypto';
import { z } from 'zod';
import { bytesToKeep } from '../engine/sending/dead-letter.js';
import type { TrackedRecord } from '../engine/tracking/record.js';
import { patternSchema } from '../records/conditions/schema.js';
import { sliceOf } from '../records/edits/container.js';
import { Draft, spliceable } from '../records/edits/draft.js';
import { holds, mayHide } from '../records/edits/hiding.js';
import { Mask } from '../records/edits/mask.js';
import { locate, Name } from '../records/outline.js';
import { compileEditPath, type EditPath, keySpelled, WHOLE_RECORD, whyNotEditPath } from '../records/path.js';
import { edited, type Payload } from '../records/payload.js';
import { OPEN_ARRAY } from '../records/syntax.js';
import type { ByteSlice } from '../support/byte-slice.js';
import { parseOptions } from '../support/options.js';
import { type Properties, PropertiesBuilder } from '../support/properties.js';
import { counted } from '../support/units.js';
import { payloadStep, type RecordOperator } from './step.js';

export interface MaskFieldOptions {
  /** `$` is the whole record. */
  readonly path: string;
  /** Every match is replaced. */
  readonly pattern: string | RegExp;
  /** Taken as it is, with no `$1`. Default `***`. */
  readonly replacement?: string | undefined;
  /** Whether the pattern matches in any letter case. Default false. */
  readonly ignoreCase?: boolean | undefined;
}

export interface HashFieldOptions {
  readonly path: string;
  /** A secret of at least 16 bytes. Whoever has it can test guesses at the values. */
  readonly key: string | Uint8Array;
  /** Puts the value in lower case first, so that `Ada@` and `ada@` are one user. */
  readonly ignoreCase?: boolean | undefined;
}

const AZURE_ENVELOPE = new Name('records', 'any-case');
/** Where senders put a batch. Ordinary records have the other names too, so those count only if they hold an array. */
const ENVELOPES: readonly Name[] = [
  AZURE_ENVELOPE,
  ...['value', 'events', 'items', 'logs', 'data'].map((name) => new Name(name, 'any-case')),
];
/** What a reference to a variable is in a shell, in Windows or in Kubernetes. */
const VARIABLE = /^(\$\w+|\$\{\w+\}|\$\(\w+\)|%\w+%)$/;
/** A shorter value turns up inside other text by chance. */
const MIN_PART_LENGTH = 6;
const MIN_KEY_BYTES = 16;
const WEAK_KEY = `is too short to keep values from being guessed. Use at least ${MIN_KEY_BYTES} random bytes, as from openssl rand -hex 32`;
// biome-ignore lint/suspicious/noTemplateCurlyInString: that is how a config writes it
const NAMED_KEY = 'is the name of a variable, which anyone could guess. For its value, a config has ${NAME}';

function pathSchema(whyNot: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const message = whyNot(text);
    if (message) context.addIssue({ code: 'custom', message });
  });
}

const fieldPath = pathSchema(whyNotEditPath);

function checkKey(key: string | Uint8Array, context: z.RefinementCtx): void {
  const text = typeof key === 'string' ? key.trim() : undefined;
  if (text && VARIABLE.test(text)) context.addIssue({ code: 'custom', message: NAMED_KEY, continue: true });
  else if (Buffer.byteLength(text ?? key) < MIN_KEY_BYTES)
    context.addIssue({ code: 'custom', message: WEAK_KEY, continue: true });
}

export const pathsSchema: z.ZodType<string[]> = z.array(fieldPath).min(1, 'is empty');

/** Patterns that are valid, but do not match what was meant. A mask would pass everything, and nobody would know. */
const PATTERN_SLIPS: readonly (readonly [RegExp, string])[] = [
  [/[\b]/, 'has a backspace, which is what \\b means in double quotes. Use single quotes'],
  [/^\/.+(?<!\\)\/[gimsu]*$/, 'has slashes around it. Leave them out or, to match one, write \\/'],
  [
    /(?<!\\)(?:\\\\)*\\(?:[pP]\{|[AZz])|\[:[a-z]+:\]/,
    'has \\p{…}, \\A, \\Z or [:name:], which would match as plain letters',
  ],
];

const maskPattern = patternSchema.superRefine((source, context) => {
  const message = PATTERN_SLIPS.find(([slip]) => slip.test(source))?.[1];
  if (message) context.addIssue({ code: 'custom', message, continue: true });
});

const maskShape = {
  path: pathSchema((text) => (text === WHOLE_RECORD.text ? undefined : whyNotEditPath(text))),
  replacement: z.string().optional(),
  ignoreCase: z.boolean().optional(),
};

const hashShape = { path: fieldPath, ignoreCase: z.boolean().optional() };

/** As a config can write them: with no `RegExp` and no bytes. */
export const maskSchema: z.ZodType<MaskFieldOptions> = z.strictObject({ ...maskShape, pattern: maskPattern });
export const hashSchema: z.ZodType<HashFieldOptions> = z.strictObject({
  ...hashShape,
  key: z.string().superRefine(checkKey),
});

const maskOptions = z.strictObject({ ...maskShape, pattern: maskPattern.or(z.instanceof(RegExp)) });
const hashOptions = z.strictObject({
  ...hashShape,
  key: z.union([z.string(), z.instanceof(Uint8Array)], 'expected text or bytes').superRefine(checkKey),
});

/**
 * Removes all that the paths can match, as `Payload.remove` does.
 *
 * @example removeFields(['$.identity.claims', '$.targets[*].email'])
 */
export function removeFields(paths: readonly string[]): RecordOperator<unknown, Payload> {
  const compiled = parseOptions('removeFields', pathsSchema, paths).map(compileEditPath);
  return redacting('removeFields', compiled, {}, (draft) => {
    const removed = draft.remove(compiled);
    return (text) => removed.some((value) => holds(value, text));
  });
}

/**
 * Keeps only what the paths can match, where it is in the record.
 *
 * @example selectFields(['$.time', '$.properties.status', '$.targets[*].id'])
 */
export function selectFields(paths: readonly string[]): RecordOperator<unknown, Payload> {
  const compiled = parseOptions('selectFields', pathsSchema, paths).map(compileEditPath);
  return redacting('selectFields', compiled, {}, (draft, whole) => {
    draft.select(compiled);
    return (text) => !holds(sliceOf(draft.root.value), text) && holds(whole, text);
  });
}

/**
 * Replaces each match of the pattern in all that the path can match. In an object or an array, that is every string,
 * name and number, and JSON inside a string too. A record on which the pattern takes over two seconds is rejected.
 *
 * @example maskField({ path: '$.message', pattern: /\b\d{13,19}\b/ })
 */
export function maskField(options: MaskFieldOptions): RecordOperator<unknown, Payload> {
  const { path, pattern, replacement = '***', ignoreCase } = parseOptions('maskField', maskOptions, options);
  const paths = [path === WHOLE_RECORD.text ? WHOLE_RECORD : compileEditPath(path)];
  const { source, flags } = new RegExp(pattern);
  const mask = new Mask(new RegExp(source, ignoreCase ? `${flags.replace('i', '')}i` : flags), replacement);
  return redacting('maskField', paths, { cover: () => replacement }, (draft) => {
    const fields = draft.reach(paths);
    const matches = new Set<string>();
    const values = fields.map(({ value }) => sliceOf(value));
    const masked = mask.apply(values, (match) => matches.add(match));
    for (const [index, field] of fields.entries()) if (masked[index]) draft.replace(field, masked[index]);
    return matches.size > 0 ? (text) => [...matches].some((match) => shows(text, match)) : undefined;
  });
}

/**
 * Replaces all that the path can match with its HMAC-SHA256 in hex, so that equal values can still be joined. It is
 * taken of a string's text, and of any other value's JSON. Null stays null.
 *
 * @example hashField({ path: '$.properties.userPrincipalName', key: process.env.HASH_KEY })
 */
export function hashField(options: HashFieldOptions): RecordOperator<unknown, Payload> {
  const { path, key, ignoreCase } = parseOptions('hashField', hashOptions, options);
  const paths = [compileEditPath(path)];
  const secret = createSecretKey(Buffer.from(key));
  const hash = (text: string): string =>
    createHmac('sha256', secret)
      .update(ignoreCase ? text.toLowerCase() : text)
      .digest('hex');
  return redacting('hashField', paths, { digest: hash, cover: hash }, (draft) => {
    const hashed: { value: ByteSlice; plain: string }[] = [];
    for (const field of draft.reach(paths)) {
      const value = sliceOf(field.value);
      const plain = keySpelled(value);
      if (plain === undefined) continue;
      draft.replace(field, spliceable(hash(plain)));
      hashed.push({ value, plain });
    }
    return (text) => hashed.some(({ value, plain }) => shows(text, plain) || holds(value, text));
  });
}

/** Whether a key or a property would give away what was taken out of its record. */
type Betrays = (text: string) => boolean;

function shows(text: string, secret: string): boolean {
  const [whole, part] = [text.toLowerCase(), secret.toLowerCase()];
  return part.length < MIN_PART_LENGTH ? whole === part : whole.includes(part);
}

/** What stands in for a text that betrays a value. */
interface StandIns {
  /** For a key. It keeps the same records together. */
  readonly digest?: (key: string) => string;
  /**
   * For a property. Without it, properties and a key from `groupByKey` stay: people drop a field that one of those
   * repeats, to save its bytes.
   */
  readonly cover?: (property: string) => string;
}

function redacting(
  name: string,
  paths: readonly EditPath[],
  standIns: StandIns,
  redact: (draft: Draft, whole: ByteSlice) => Betrays | undefined,
): RecordOperator<unknown, Payload> {
  let neverMatched = paths;
  return payloadStep(
    name,
    (record) => {
      const draft = Draft.of(record.value);
      const whole = sliceOf(draft.root.value);
      const betrays = redact(draft, whole);
      const envelope = draft.matchedCount < paths.length && missedEnvelope(whole, paths, draft);
      if (envelope) {
        const cure = 'Put splitRecords first, with a rule that splits it.';
        return record.reject(`The field may be inside $.${envelope.text}, where the path does not lead. ${cure}`);
      }
      if (neverMatched.length > 0) neverMatched = neverMatched.filter((path) => !draft.hasMatched(path));
      if (betrays && draft.isChanged) hideCopies(record, betrays, standIns);
      return record.replace(edited(record.value, draft)).forgetOriginal();
    },
    {
      isDispelledBy: () => neverMatched.length === 0,
      afterRecords: 10_000,
      warning(records) {
        // Another source that has this step may have matched the rest since.
        if (neverMatched.length === 0) return undefined;
        const problem = `${neverMatched.map(({ text }) => text).join(', ')} matched nothing in ${counted(records, 'record')}.`;
        return `${problem} Check the path, and that events are split before it.`;
      },
    },
  );
}

/** Left unsplit, a batch would pass with all that the step was meant to take out. */
function missedEnvelope(event: ByteSlice, paths: readonly EditPath[], draft: Draft): Name | undefined {
  const unmatched = paths.filter((path) => !draft.hasMatched(path));
  const namesOf = ({ steps }: EditPath): Name[] => steps.filter((step) => step instanceof Name);
  return ENVELOPES.find((envelope) => {
    const batch = locate(event, [envelope]);
    if (!batch || (envelope !== AZURE_ENVELOPE && batch.buffer[batch.start] !== OPEN_ARRAY)) return false;
    if (paths.some((path) => namesOf(path)[0]?.fits(envelope.text))) return false;
    return unmatched.some((path) => {
      const field = namesOf(path).at(-1);
      return field !== undefined && mayHide(batch, field);
    });
  });
}

function hideCopies(record: TrackedRecord<Payload>, betrays: Betrays, { digest = sha256, cover }: StandIns): void {
  const { inheritedKey } = record;
  if (inheritedKey && betrays(inheritedKey)) record.replaceInheritedKey(digest(inheritedKey));
  if (!cover) return;
  const chosen = record.key === record.inheritedKey ? undefined : (record.wholeKey ?? record.key);
  if (chosen && betrays(chosen)) record.rekey(digest(chosen));
  record.replaceProperties((properties) => covered(properties, betrays, cover));
}

/** The same object, if none of them betrays anything. */
function covered(properties: Properties, betrays: Betrays, cover: (text: string) => string): Properties {
  const names = Object.keys(properties);
  if (names.length === 0) return properties;
  const telling = names.filter((name) => {
    const value = properties[name];
    const text = textOf(value);
    // A small number or a boolean is the same by chance.
    return (typeof value === 'string' ? text !== '' : text.length >= MIN_PART_LENGTH) && betrays(text);
  });
  if (telling.length === 0) return properties;
  const safe = new PropertiesBuilder();
  for (const name of names) {
    if (telling.includes(name)) safe.add(name, cover(textOf(properties[name])), undefined);
    else safe.copy(properties, name);
  }
  return safe.build();
}

/** A property may be bytes, or a list or a map with text in it. */
function textOf(property: unknown): string {
  return typeof property === 'object' ? bytesToKeep(property).toString() : String(property);
}

function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}
