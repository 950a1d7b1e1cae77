import { z } from 'zod';
import { refusePending } from '../../engine/callbacks.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { MessageFields, SystemFieldName } from '../../protocols/producer.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import type { Shape } from '../../support/options.js';
import { NO_PROPERTIES, type Properties, PropertiesBuilder } from '../../support/properties.js';
import { isDate, prototypeOf } from '../../support/realm.js';

const MAX_ID_LENGTH = 128;
const UUID_BYTES = 16;
/** Some SDKs read one name and some the other. */
const TRACE_NAMES: readonly string[] = ['traceparent', 'Diagnostic-Id'];
const TRACE_STATE = 'tracestate';

export const INHERITABLE = ['key', 'properties', 'contentType', 'messageId', 'correlationId'] as const;
export type Inheritable = (typeof INHERITABLE)[number];

/** One value for every event, or a function that gives each record's. Undefined leaves the field out. */
export type PerRecord<T, V> = V | ((value: T, record: Pick<Delivery<T>, 'key' | 'origin'>) => V | undefined);

/** What events carry beside their bodies. */
export interface FieldOptions<T> {
  readonly contentType?: PerRecord<T, string> | undefined;
  /** Up to 128 characters, a whole number, or the 16 bytes of a UUID. */
  readonly messageId?: PerRecord<T, string | number | Buffer> | undefined;
  readonly correlationId?: PerRecord<T, string | number | Buffer> | undefined;
  /**
   * Each value is a string, number, bigint, boolean, date, bytes or null. An object is added to the properties that the
   * event came with. A function gives them all.
   */
  readonly properties?: PerRecord<T, Properties> | undefined;
  /**
   * What a record takes over from the event that it came from: a list of `'key'` and the four options above. By
   * default, all; with `false`, nothing.
   */
  readonly inherit?: boolean | readonly Inheritable[] | undefined;
}

const id = z.custom<string | number | Buffer>(
  (value) =>
    (typeof value === 'string' && value.length <= MAX_ID_LENGTH) ||
    (typeof value === 'number' && Number.isSafeInteger(value) && value >= 0) ||
    (Buffer.isBuffer(value) && value.length === UUID_BYTES),
  `expected up to ${MAX_ID_LENGTH} characters, a whole number from 0, or the ${UUID_BYTES} bytes of a UUID`,
);

function isPropertyValue(value: unknown): boolean {
  if (typeof value === 'bigint') return value >= -(2n ** 63n) && value < 2n ** 64n;
  if (isDate(value)) return !Number.isNaN(value.getTime());
  return value === null || ['string', 'number', 'boolean'].includes(typeof value) || value instanceof Uint8Array;
}

const propertyValue = z.custom(
  isPropertyValue,
  'expected a string, a number, a bigint of 64 bits, a boolean, a date, bytes or null',
);

const printable = z.string().regex(/^[ -~]*$/, 'expected printable ASCII');
const fieldsSchema = z.object({
  contentType: printable.optional(),
  messageId: id.optional(),
  correlationId: id.optional(),
  properties: z.record(z.string(), propertyValue.optional()).optional(),
});

type FieldName = keyof typeof fieldsSchema.shape;
const SYSTEM_NAMES = ['contentType', 'messageId', 'correlationId'] as const;

/** A union would hide which rule a fixed value broke. */
function perRecord(fixed: z.ZodType): z.ZodOptional<z.ZodType> {
  const check = (value: unknown, context: z.RefinementCtx): void => {
    if (typeof value === 'function') return;
    for (const { path, message } of fixed.safeParse(value).error?.issues ?? []) {
      context.addIssue({ code: 'custom', path, message });
    }
  };
  return z.unknown().superRefine(check).optional();
}

const parts = z.array(z.enum(INHERITABLE));
export const fieldsShape: Readonly<Record<FieldName, z.ZodOptional<z.ZodType>>> &
  Shape<Pick<FieldOptions<unknown>, 'inherit'>> = {
  contentType: perRecord(fieldsSchema.shape.contentType),
  messageId: perRecord(fieldsSchema.shape.messageId),
  correlationId: perRecord(fieldsSchema.shape.correlationId),
  properties: perRecord(fieldsSchema.shape.properties),
  inherit: z.union([z.boolean(), parts], `expected false, or a list of ${INHERITABLE.join(', ')}`).optional(),
};

export function inherits({ inherit = true }: Pick<FieldOptions<unknown>, 'inherit'>, part: Inheritable): boolean {
  return typeof inherit === 'boolean' ? inherit : inherit.includes(part);
}

export function hasCallbacks<T>(options: FieldOptions<T>): boolean {
  return [...SYSTEM_NAMES, 'properties' as const].some((name) => typeof options[name] === 'function');
}

export interface Fields extends MessageFields {
  /** Whether the options gave it a trace context, which ours must not replace. */
  readonly hasOwnTrace: boolean;
}

/** Puts together what each record is sent with: what it inherits, and over that what the options give. */
export class FieldReader<T> {
  readonly #options: FieldOptions<T>;
  readonly #hasCallbacks: boolean;
  #last: { readonly properties: Properties; readonly system: Properties; readonly fields: Fields } | undefined;

  constructor(options: FieldOptions<T>) {
    this.#options = options;
    this.#hasCallbacks = hasCallbacks(options);
  }

  /** Throws what a callback throws, and for a field that no event can carry. */
  read(record: Delivery<T>, body: ByteSlice): Fields {
    const { event } = record;
    const properties = record.redacted?.properties ?? event?.properties ?? NO_PROPERTIES;
    // A content type describes a body, and people remove duplicates by id: neither holds for a part or an edit.
    const system =
      event && body.equals(event.value) ? (event.senderProperties ?? event.systemProperties) : NO_PROPERTIES;
    const last = this.#last;
    if (last?.properties === properties && last.system === system && !this.#hasCallbacks) return last.fields;
    const fields = { system: this.#system(record, system), ...this.#properties(record, properties) };
    this.#last = { properties, system, fields };
    return fields;
  }

  #system(record: Delivery<T>, inherited: Properties): Properties {
    const system = new PropertiesBuilder();
    const inherit = (name: SystemFieldName, part: Inheritable): void => {
      if ((inherited[name] ?? null) !== null && inherits(this.#options, part)) system.copy(inherited, name);
    };
    inherit('contentEncoding', 'contentType');
    for (const name of SYSTEM_NAMES) {
      if (this.#options[name] === undefined) inherit(name, name);
      const value = this.#given(name, record);
      if (value === undefined) continue;
      const own = record.event?.systemProperties;
      if (own?.[name] === value) system.copy(own, name);
      else system.add(name, checked(name, value), undefined);
    }
    return system.build();
  }

  #properties(record: Delivery<T>, own: Properties): Omit<Fields, 'system'> {
    const option = this.#options.properties;
    const inherited = typeof option !== 'function' && inherits(this.#options, 'properties') ? own : NO_PROPERTIES;
    const given = this.#given('properties', record) as Properties | undefined;
    if (given === undefined)
      return { properties: inherited === NO_PROPERTIES ? undefined : inherited, hasOwnTrace: false };
    // What a callback passes on as it came keeps its type, whatever that is.
    const isOwn = (name: string): boolean => Object.hasOwn(own, name) && Object.is(own[name], given[name]);
    if (typeof option === 'function') {
      const prototype = prototypeOf(given);
      const isPlain = prototype === Object.prototype || prototype === null;
      const changed = isPlain ? Object.fromEntries(Object.entries(given).filter(([name]) => !isOwn(name))) : given;
      checked('properties', changed);
    }
    const properties = new PropertiesBuilder();
    for (const name of Object.keys(inherited)) if (!Object.hasOwn(given, name)) properties.copy(inherited, name);
    for (const [name, value] of Object.entries(given)) {
      if (value !== undefined) properties.copy(isOwn(name) ? own : given, name);
    }
    return { properties: properties.build(), hasOwnTrace: TRACE_NAMES.some((name) => given[name]) };
  }

  #given(name: FieldName, record: Delivery<T>): unknown {
    const option = this.#options[name];
    return (typeof option === 'function' ? refusePending(name, option(record.value, record)) : option) ?? undefined;
  }
}

function checked(name: FieldName, value: unknown): unknown {
  const { error } = fieldsSchema.shape[name].safeParse(value);
  if (!error) return value;
  const problems = error.issues.map(({ path, message }) => `Bad ${[name, ...path].join('.')}: ${message}.`);
  throw new RxhubError('unencodable', problems.join(' '), { setting: name });
}

/** In place of the context that the event came with, since this send is the next step of its way. */
export function withTraceContext(fields: Fields, traceparent: string): MessageFields {
  if (fields.hasOwnTrace) return fields;
  const { properties: others = NO_PROPERTIES } = fields;
  const properties = new PropertiesBuilder();
  for (const name of Object.keys(others)) if (name !== TRACE_STATE) properties.copy(others, name);
  for (const name of TRACE_NAMES) properties.add(name, traceparent, undefined);
  return { system: fields.system, properties: properties.build() };
}
