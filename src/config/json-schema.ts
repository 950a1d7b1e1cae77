import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { tlsSchema } from '../azure/tls.js';
import { encodingShape } from '../records/encodings/options.js';
import { withoutUnits } from './findings.js';
import { condition, configSchema, deadLetterSchema, stepsSchema } from './schema.js';

/** The part of JSON Schema that zod makes of ours. */
export interface Form {
  readonly $schema?: string;
  readonly type?: string | readonly string[];
  readonly const?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Form>>;
  readonly additionalProperties?: Form | false;
  readonly required?: readonly string[];
  readonly items?: Form;
  readonly anyOf?: readonly Form[];
  readonly oneOf?: readonly Form[];
  readonly pattern?: string;
  readonly format?: string;
}

/** The config in the library's terms, as data that can be walked. */
export const CONFIG_FORM: Form = formOf(configSchema);

/** What would else be written out many times. */
const SHARED: Readonly<Record<string, Form>> = Object.fromEntries(
  Object.entries({
    steps: stepsSchema,
    condition,
    deadLetter: deadLetterSchema,
    tls: tlsSchema,
    csv: encodingShape.csv,
  }).map(([name, schema]) => {
    const { $schema: _draft, ...form } = formOf(schema);
    return [name, form];
  }),
);

function formOf(schema: z.ZodType): Form {
  return z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', target: 'draft-7' }) as Form;
}

export function unitOf(setting: string): 'duration' | 'size' | undefined {
  if (setting.endsWith('Ms')) return 'duration';
  return setting.endsWith('Bytes') ? 'size' : undefined;
}

const DEFINITIONS = {
  reference: { type: 'string', pattern: '\\$(env|path|secret)?\\{' },
  duration: {
    description: 'Such as 250ms, 30s or 1h30m.',
    anyOf: [{ type: 'string', pattern: '^(\\d+(\\.\\d+)? *(ms|s|m|h|d) *)+$' }, { const: 0 }, definition('reference')],
  },
  size: {
    description: 'Bytes, or a size such as 64KB or 128MB. Units are binary.',
    anyOf: [
      { type: 'string', pattern: '^\\d+(\\.\\d+)? *([KkMmGgTt]i?)?[Bb]?$' },
      { type: 'integer', minimum: 1 },
      definition('reference'),
    ],
  },
};

/** What editors check a file against: the config as it is written, with units and references. */
export function publishedSchema(): object {
  const title = 'rxhub configuration';
  const shared = Object.entries(SHARED).map(([name, form]) => [name, spelledOut(form)]);
  const definitions = { ...DEFINITIONS, ...Object.fromEntries(shared) };
  return { title, ...asWritten(CONFIG_FORM), patternProperties: { '^x-': {} }, definitions };
}

function asWritten(form: Form): object {
  const [name] = Object.entries(SHARED).find(([, shared]) => isDeepStrictEqual(shared, form)) ?? [];
  return name === undefined ? spelledOut(form) : definition(name);
}

function spelledOut(form: Form): object {
  const { properties, additionalProperties, items, type } = form;
  const branches = form.anyOf ?? form.oneOf;
  if (branches) return { anyOf: branches.filter((branch) => isWritable(branch)).map(asWritten) };
  if (items) return { ...form, items: asWritten(items) };
  if (additionalProperties) return { ...form, additionalProperties: asWritten(additionalProperties) };
  if (properties) {
    const members = Object.entries(properties).map(([name, member]) => {
      const unit = unitOf(name);
      return [withoutUnits(name), unit ? definition(unit) : name === 'type' ? member : asWritten(member)];
    });
    return { ...form, properties: Object.fromEntries(members) };
  }
  const takesAnyText = type === undefined || (type.includes('string') && !(form.enum || form.pattern || form.format));
  return takesAnyText ? form : { anyOf: [form, definition('reference')] };
}

/** The library takes `Infinity` for "no limit", which JSON cannot say. */
export function isWritable(form: Form): boolean {
  return form.type !== 'number' || !('const' in form);
}

function definition(name: string): object {
  return { $ref: `#/definitions/${name}` };
}
