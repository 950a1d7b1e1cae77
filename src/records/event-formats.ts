// How an event is shown with its position and properties. Each format takes any body, and gives one line.
import { isUtf8 } from 'node:buffer';
import type { Origin } from '../engine/tracking/delivery.js';
import { isDate } from '../support/realm.js';
import type { Payload } from './payload.js';
import { jsonOf } from './stringify.js';
import { mapMembers } from './values.js';

export type EventFormat = 'body' | 'json' | 'splunk';

export const EVENT_FORMATS: Readonly<Record<EventFormat, (body: Payload, origin: Origin) => string>> = {
  body(body) {
    if (!isUtf8(body.bytes)) return `base64:${body.bytes.toString('base64')}`;
    const text = body.text();
    return /[\r\n]/.test(text) ? (compactJson(body) ?? JSON.stringify(text)) : text;
  },

  json(body, origin) {
    const { partitionId, offset, sequenceNumber, enqueuedTime, partitionKey } = origin;
    const properties = mapMembers(origin.properties, finite);
    const systemProperties = mapMembers(origin.systemProperties, finite);
    // With no Date and no payload in it, it is mostly plain, and so written several times faster.
    const time = enqueuedTime.toJSON();
    const head = {
      partitionId,
      offset,
      sequenceNumber,
      enqueuedTime: time,
      partitionKey,
      properties,
      systemProperties,
    };
    const json = compactJson(body);
    return json === undefined
      ? jsonOf({ ...head, ...textOrBase64(body) })
      : `${jsonOf(head).slice(0, -1)},"body":${json}}`;
  },

  /** The record of Splunk's `event_hubs` source function. */
  splunk(body, { partitionKey, partitionId, offset, sequenceNumber, enqueuedTime, properties }) {
    return JSON.stringify({
      partitionKey: partitionKey ?? null,
      body: body.bytes.toString('base64'),
      partitionId,
      offset,
      sequenceNumber,
      enqueuedTime: enqueuedTime.getTime(),
      properties: mapMembers(properties, textOf),
    });
  },
};

function compactJson(body: Payload): string | undefined {
  try {
    return jsonOf(body);
  } catch {
    return undefined;
  }
}

function textOrBase64({ bytes }: Payload): object {
  return isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') };
}

/** JSON has no NaN or Infinity, but a property may be either. */
function finite(value: unknown): unknown {
  return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
}

function textOf(value: unknown): string {
  if (isDate(value)) return value.toISOString();
  if (Buffer.isBuffer(value)) return value.toString(isUtf8(value) ? 'utf8' : 'base64');
  return typeof value === 'object' ? jsonOf(value) : String(value);
}
