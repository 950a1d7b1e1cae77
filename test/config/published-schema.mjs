// Makes docs/config.schema.json of the built config schema.
import { isDeepStrictEqual } from 'node:util';
import { tlsSchema } from '../../dist/azure/tls.js';
import { withoutUnits } from '../../dist/config/findings.js';
import { CONFIG_FORM, formOf, isWritable, unitOf } from '../../dist/config/schema.js';
import { deadLetterSchema } from '../../dist/config/sink-schema.js';
import { stepsSchema } from '../../dist/config/step-schema.js';
import { encodingShape } from '../../dist/records/encodings/options.js';

/** What would else be written out many times. */
const SHARED = Object.fromEntries(
  Object.entries({
    steps: stepsSchema,
    deadLetter: deadLetterSchema,
    tls: tlsSchema,
    csv: encodingShape.csv,
  }).map(([name, schema]) => {
    const { $schema: _draft, definitions: _recursive, ...form } = formOf(schema);
    return [name, form];
  }),
);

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
export function publishedSchema() {
  const title = 'rxhub configuration';
  const shared = Object.entries({ ...SHARED, ...CONFIG_FORM.definitions }).map(([name, form]) => [
    name,
    spelledOut(form),
  ]);
  const definitions = { ...DEFINITIONS, ...Object.fromEntries(shared) };
  return { title, ...asWritten(CONFIG_FORM), patternProperties: { '^x-': {} }, definitions };
}

function asWritten(form) {
  const [name] = Object.entries(SHARED).find(([, shared]) => isDeepStrictEqual(shared, form)) ?? [];
  return name === undefined ? spelledOut(form) : definition(name);
}

function spelledOut(form) {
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

function definition(name) {
  return { $ref: `#/definitions/${name}` };
}
