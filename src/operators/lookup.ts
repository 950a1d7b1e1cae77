import {
  catchError,
  concatMap,
  defer,
  EMPTY,
  isObservable,
  NEVER,
  type Observable,
  shareReplay,
  startWith,
  tap,
} from 'rxjs';
import { z } from 'zod';
import { Draft } from '../records/edits/draft.js';
import { encodingShape } from '../records/encodings/options.js';
import { LookupTable, type TableOptions } from '../records/lookup-table.js';
import { compactWithInner } from '../records/outline.js';
import { compileEditPath, compilePath, keyAt } from '../records/path.js';
import { edited, type Payload } from '../records/payload.js';
import { messageOf } from '../support/errors.js';
import { currentHost } from '../support/host.js';
import { type LoggerOption, loggerOf, loggerSchema } from '../support/logger.js';
import { parseOptions } from '../support/options.js';
import { counted } from '../support/units.js';
import { type Process, payloadStep, type RecordOperator } from './step.js';
import { withLatest } from './with-latest.js';

export interface LookupOptions extends TableOptions {
  /** The path of the record's key, which is compared as text: `404` finds `"404"`. */
  readonly by: string;
  /** The path that the row is put at. */
  readonly into: string;
  /** Each value has the file read again. If that fails, the old table stays. */
  readonly reloads?: Observable<unknown> | undefined;
  /** Is told how each reload went. */
  readonly logger?: LoggerOption | undefined;
}

export const lookupSchema = z.strictObject({
  file: z.string().min(1, 'is empty'),
  by: z.string(),
  into: z.string(),
  column: z.string().min(1, 'is empty').optional(),
  ignoreCase: z.boolean().optional(),
  charset: encodingShape.charset,
  csv: encodingShape.csv,
});

const schema = lookupSchema.extend({
  reloads: z.custom<Observable<unknown>>(isObservable, 'expected an Observable').optional(),
  logger: loggerSchema.optional(),
});

/**
 * Adds to each record the row of a CSV or JSON file that has its key. A record with no match passes unchanged.
 * The source starts once the file is read, and a file that cannot be read fails the pipe. Pipes that run at the same
 * time with one such operator share its table.
 *
 * @example lookup({ file: 'assets.csv', by: '$.callerIpAddress', column: 'ip', into: '$.asset' })
 */
export function lookup(options: LookupOptions): RecordOperator<unknown, Payload> {
  const checked = parseOptions('lookup', schema, options);
  return lookupIn(tablesOf(checked).pipe(shareReplay({ bufferSize: 1, refCount: true })), checked);
}

/** Looks in the latest of the tables. */
export function lookupIn(
  tables: Observable<LookupTable>,
  paths: Pick<LookupOptions, 'by' | 'into'>,
): RecordOperator<unknown, Payload> {
  const by = compilePath(paths.by);
  const into = compileEditPath(paths.into);
  return withLatest(tables, (table) => {
    let hasMatched = false;
    const enrich: Process<Payload, Payload> = (record) => {
      // One scan serves the search and the edit.
      const json = compactWithInner(record.value) ?? record.value;
      const key = keyAt(json, by);
      const row = key === undefined ? undefined : table().get(key);
      if (!row) return record;
      hasMatched = true;
      const draft = Draft.of(json);
      draft.set(into, row);
      return record.replace(edited(record.value, draft));
    };
    return payloadStep('lookup', enrich, {
      isDispelledBy: () => hasMatched,
      afterRecords: 10_000,
      warning: (records) =>
        `found no row for ${by.text} in ${counted(records, 'record')}. If it should have, check by, column and ignoreCase, and that events are split before it.`,
    });
  });
}

/** The file's table, and a new one for each reload that succeeds. */
export function tablesOf({
  reloads = NEVER,
  logger: given = currentHost()?.logger,
  ...options
}: Omit<LookupOptions, 'by' | 'into'>): Observable<LookupTable> {
  const logger = loggerOf(given);
  const read = defer(() => LookupTable.read(options));
  const reread = read.pipe(
    tap(({ size }) => logger.info({ type: 'reloaded' }, `Reloaded ${options.file}: ${counted(size, 'key')}.`)),
    catchError((error: unknown) => {
      logger.error({ type: 'notReloaded' }, `The old table stays. ${messageOf(error)}`);
      return EMPTY;
    }),
  );
  return reloads.pipe(
    startWith(undefined),
    concatMap((_request, index) => (index === 0 ? read : reread)),
  );
}
