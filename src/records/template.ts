// Text with a record's fields and time in it, such as `logs/{$.category}/{yyyy}-{MM}-{dd}`.
import { z } from 'zod';
import type { Delivery } from '../engine/tracking/delivery.js';
import { keyAt, parsePath } from './path.js';

type Subject = Pick<Delivery<unknown>, 'value' | 'key' | 'origin'>;
type Part = (record: Subject) => string;

/** Makes a field safe where the text goes. It may throw, to have the record rejected. */
export type Escape = (field: string) => string;

export interface Template {
  /** It is the same for every record. */
  readonly isFixed: boolean;
  readonly render: Part;
}

/** Stands for a field that is missing, null or empty. */
const UNKNOWN = 'unknown';
/** A doubled brace, a placeholder, or a stray brace. A quoted name in a path may hold braces. */
const TOKEN = /(\{\{|\}\}|\{(?:"(?:[^"\\]|\\.)*"|[^{}"])*\}|[{}])/;

const twoDigits = (number: number): string => String(number).padStart(2, '0');

/** By the enqueued time, so that a record that is read again goes to the same place. */
const TIMES: ReadonlyMap<string, Part> = new Map<string, Part>([
  ['yyyy', ({ origin }) => String(origin.enqueuedTime.getUTCFullYear())],
  ['MM', ({ origin }) => twoDigits(origin.enqueuedTime.getUTCMonth() + 1)],
  ['dd', ({ origin }) => twoDigits(origin.enqueuedTime.getUTCDate())],
  ['HH', ({ origin }) => twoDigits(origin.enqueuedTime.getUTCHours())],
  ['mm', ({ origin }) => twoDigits(origin.enqueuedTime.getUTCMinutes())],
]);

type Field = (record: Subject) => string | undefined;

const FIELDS: ReadonlyMap<string, Field> = new Map<string, Field>([
  ['hub', ({ origin }) => origin.hub],
  ['partition', ({ origin }) => origin.partitionId],
  ['key', ({ key }) => key],
]);

const PLACEHOLDERS: string = [...TIMES.keys(), ...FIELDS.keys()].map((name) => `{${name}}`).join(', ');

export const templateSchema: z.ZodString = z
  .string()
  .min(1, 'is empty')
  .refine(
    (text) => !partsOf(text, String).includes(undefined),
    `has a brace that is no placeholder. Write {$.path}, ${PLACEHOLDERS}, or a doubled brace for the brace itself.`,
  );

/** `text` has passed `templateSchema`. Only what comes from a record goes through `escapeField`. */
export function compileTemplate(text: string, escapeField: Escape): Template {
  const parts = partsOf(text, escapeField).filter((part) => part !== undefined);
  return {
    isFixed: parts.every((part) => typeof part === 'string'),
    render(record: Subject): string {
      let rendered = '';
      for (const part of parts) rendered += typeof part === 'string' ? part : part(record);
      return rendered;
    },
  };
}

/** Undefined stands for a placeholder that means nothing. */
function partsOf(text: string, escapeField: Escape): (string | Part | undefined)[] {
  return text.split(TOKEN).map((token, index) => {
    if (index % 2 === 0) return token;
    if (token === '{{' || token === '}}') return token[0];
    const name = token.slice(1, -1).trim();
    const field = FIELDS.get(name) ?? fieldAt(name);
    return field ? (record: Subject): string => escapeField(field(record) || UNKNOWN) : TIMES.get(name);
  });
}

function fieldAt(text: string): Field | undefined {
  const path = parsePath(text);
  return path && (({ value }) => keyAt(value, path));
}
