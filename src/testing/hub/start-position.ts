import { types } from './amqp/frames.js';
import type { Link } from './amqp/link.js';
import type { Mark, Partition } from './partition.js';
import { Refusal } from './refusal.js';

const FILTER_FIELD = 7;
const SELECTOR = 'apache.org:selector-filter:string';
const EXPRESSION = /^amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time)\s*(>=?)\s*'([^']*)'$/;
const INTEGER = /^-?\d+$/;

export function selectorOf({ attach }: Link): string | undefined {
  return types.unwrap(attach.source?.value?.[FILTER_FIELD])?.[SELECTOR]?.value?.toString();
}

/** The sequence number of the first event that a reader with this filter gets. */
export function startOf(partition: Partition, selector: string | undefined): number {
  if (selector === undefined) return partition.begin;
  const [, field, operator, text = ''] = EXPRESSION.exec(selector.trim()) ?? [];
  if (field === 'offset' && text === '@latest') return partition.end;
  if (field !== 'offset' && !INTEGER.test(text)) throw new Refusal('amqp:not-allowed', `Bad filter: ${selector}`);

  const bound = field === 'offset' ? positionOf(text, partition) : Number(text);
  const measure = (mark: Mark): number =>
    field === 'offset' ? mark.position : field === 'sequence-number' ? mark.sequenceNumber : mark.enqueuedAtMs;
  const last = measure(partition.last);
  if (field !== 'enqueued-time' && bound > (field === 'offset' ? partition.furthestPosition : last)) {
    const [name, shown] = field === 'offset' ? ['offset', partition.offsetOf(last)] : ['sequence number', last];
    throw new Refusal(
      'com.microsoft:argument-error',
      `The supplied ${name} '${text}' is invalid. The last ${name} in the system is '${shown}'.`,
    );
  }
  return partition.seek((mark) => (operator === '>=' ? measure(mark) >= bound : measure(mark) > bound));
}

function positionOf(offset: string, { offsetPrefix }: Partition): number {
  if (offset === '-1') return -1;
  const digits = offset.slice(offsetPrefix.length);
  if (offset.startsWith(offsetPrefix) && INTEGER.test(digits)) return Number(digits);
  const condition = INTEGER.test(offset) ? 'georeplication:invalid-offset' : 'argument-error';
  throw new Refusal(`com.microsoft:${condition}`, `The supplied offset '${offset}' is not in this hub's format.`);
}
