import { z } from 'zod';
import { refusePending } from '../engine/callbacks.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { discreetStep } from '../engine/unseen.js';
import { KnownKeys } from '../records/known-keys.js';
import { compilePath, keyAt, keySpelled, type Path, sliceAt } from '../records/path.js';
import { ByteSlice } from '../support/byte-slice.js';
import { type KeyValue, keepingWhole, type LongKey } from '../support/key.js';
import { callback, parseOptions } from '../support/options.js';
import { counted } from '../support/units.js';
import { type Doubt, type OrRejected, type RecordOperator, step } from './step.js';

export type KeySelector<T> = string | ((value: T, delivery: Delivery<T>) => OrRejected<KeyValue>);

/**
 * Labels each record with a key: records with one key are batched together and stay in order. It holds no
 * record, so there may be any number of keys. A missing or null key means no key.
 *
 * @example groupByKey('$.resourceId')
 * @example groupByKey((_record, { origin }) => origin.partitionId)
 */
export function groupByKey<T>(selector: KeySelector<T>): RecordOperator<T> {
  parseOptions('groupByKey', z.union([z.string(), callback()], 'expected a path or a function'), selector);
  if (typeof selector === 'string')
    return discreetStep(keyedBy<T>(readerOf(compilePath(selector)), doubtAbout(selector)));
  return keyedBy((value, record) => keepingWhole(refusePending('groupByKey', selector(value, record) as KeyValue)));
}

function keyedBy<T>(keyOf: KeyReader<T>, doubt?: Doubt<T>): RecordOperator<T> {
  return step('groupByKey', (record) => record.rekey(keyOf(record.value, record)), doubt);
}

function doubtAbout(path: string): Doubt<unknown> {
  return {
    isDispelledBy: ({ key }) => key !== undefined,
    afterRecords: 1000,
    warning: (records) =>
      `${path} matched nothing in ${counted(records, 'record')}, so they have no key and keep no order. ` +
      'Check the path, and that events are split before it.',
  };
}

type KeyReader<T> = (value: T, delivery: Delivery<T>) => string | LongKey | undefined;

function readerOf(path: Path): KeyReader<unknown> {
  const known = new KnownKeys((buffer, start, end) => keepingWhole(keySpelled(new ByteSlice(buffer, start, end))));
  return (value) => {
    if (!(value instanceof ByteSlice)) return keepingWhole(keyAt(value, path));
    const spelling = sliceAt(value, path);
    return spelling && known.keyAt(spelling.buffer, spelling.start, spelling.end);
  };
}
