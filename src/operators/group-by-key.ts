import { z } from 'zod';
import type { Delivery } from '../core/delivery.js';
import { type KeyValue, toKey } from '../core/key.js';
import { callback, parseOptions } from '../core/options.js';
import { compilePath, keyAt } from '../records/path.js';
import { type RecordOperator, step } from './step.js';

export type KeySelector<T> = string | ((value: T, delivery: Delivery<T>) => KeyValue);

/**
 * Labels each record with a key: records with one key are batched together and stay in order. It holds nothing, so
 * there may be any number of keys. A missing or null key means no key.
 *
 * @example groupByKey('$.resourceId')
 * @example groupByKey((_record, { origin }) => origin.partitionKey)
 */
export function groupByKey<T>(selector: KeySelector<T>): RecordOperator<T> {
  parseOptions('groupByKey', z.union([z.string(), callback()], 'expected a path or a function'), selector);
  const select = typeof selector === 'string' ? selectAt(selector) : selector;
  return step('groupByKey', (claim, emit) => {
    claim.key = toKey(select(claim.value, claim));
    emit(claim);
  });
}

function selectAt(text: string): (value: unknown) => KeyValue {
  const path = compilePath(text);
  return (value) => keyAt(value, path);
}
