import { z } from 'zod';
import type { Delivery, Properties } from '../../core/delivery.js';
import type { MessageFields } from './publisher.js';

const MAX_ID_LENGTH = 128;
const UUID_BYTES = 16;

/** One value for every event, or a function that gives each record's. Undefined leaves the field out. */
export type PerRecord<T, V> = V | ((value: T, record: Pick<Delivery<T>, 'key' | 'origin'>) => V | undefined);

/** What events carry beside their bodies. */
export interface FieldOptions<T> {
  readonly contentType?: PerRecord<T, string> | undefined;
  /** Up to 128 characters, a whole number, or the 16 bytes of a UUID. */
  readonly messageId?: PerRecord<T, string | number | Buffer> | undefined;
  readonly correlationId?: PerRecord<T, string | number | Buffer> | undefined;
  /** Each value is a string, number, boolean, date, bytes or null. */
  readonly properties?: PerRecord<T, Properties> | undefined;
}

const id = z.custom<string | number | Buffer>(
  (value) =>
    (typeof value === 'string' && value.length <= MAX_ID_LENGTH) ||
    (typeof value === 'number' && Number.isSafeInteger(value) && value >= 0) ||
    (Buffer.isBuffer(value) && value.length === UUID_BYTES),
  `expected up to ${MAX_ID_LENGTH} characters, a whole number from 0, or the ${UUID_BYTES} bytes of a UUID`,
);

function isPropertyValue(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (value instanceof Date) return !Number.isNaN(value.getTime());
  return value === null || typeof value === 'string' || typeof value === 'boolean' || value instanceof Uint8Array;
}

const propertyValue = z.custom(
  isPropertyValue,
  'expected a string, a number within ±2^53, a boolean, a date, bytes or null',
);

const fieldsSchema = z.object({
  contentType: z
    .string()
    .regex(/^[ -~]*$/, 'expected printable ASCII')
    .optional(),
  messageId: id.optional(),
  correlationId: id.optional(),
  properties: z
    .record(z.string(), propertyValue.optional())
    .transform((properties) =>
      Object.fromEntries(Object.entries(properties).filter(([, value]) => value !== undefined)),
    )
    .optional(),
}) as z.ZodObject<Record<FieldName, z.ZodType>> & z.ZodType<MessageFields>;

type FieldName = keyof MessageFields;
const FIELD_NAMES: readonly FieldName[] = ['contentType', 'messageId', 'correlationId', 'properties'];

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

export const fieldsShape: Readonly<Record<FieldName, z.ZodOptional<z.ZodType>>> = {
  contentType: perRecord(fieldsSchema.shape.contentType),
  messageId: perRecord(fieldsSchema.shape.messageId),
  correlationId: perRecord(fieldsSchema.shape.correlationId),
  properties: perRecord(fieldsSchema.shape.properties),
};

/** Gives a record's fields, or the reason why no event can carry them. A callback's throw passes through. */
export type FieldReader<T> = (record: Delivery<T>) => MessageFields | string;

export function createFieldReader<T>(options: FieldOptions<T>): FieldReader<T> {
  if (FIELD_NAMES.every((name) => typeof options[name] !== 'function')) {
    const fixed: MessageFields = fieldsSchema.parse(options);
    return () => fixed;
  }
  return (record) => {
    const given: Partial<Record<FieldName, unknown>> = {};
    for (const name of FIELD_NAMES) {
      const option = options[name];
      given[name] = (typeof option === 'function' ? option(record.value, record) : option) ?? undefined;
    }
    const result = fieldsSchema.safeParse(given);
    if (result.success) return result.data;
    return result.error.issues.map(({ path, message }) => `Bad ${path.join('.')}: ${message}.`).join(' ');
  };
}

/** Some SDKs read one name and some the other. A context that the user has put on the event is left as it is. */
export function withTraceContext(fields: MessageFields, traceparent: string): MessageFields {
  const { properties = {} } = fields;
  if ('traceparent' in properties || 'Diagnostic-Id' in properties) return fields;
  return { ...fields, properties: { ...properties, traceparent, 'Diagnostic-Id': traceparent } };
}
