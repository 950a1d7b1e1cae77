import { resolve } from 'node:path';
import { firstValueFrom, type Observable, shareReplay } from 'rxjs';
import { type LookupOptions, lookupIn, tablesOf } from '../../operators/lookup.js';
import type { RecordOperator } from '../../operators/step.js';
import type { LookupTable } from '../../records/lookup-table.js';
import { messageOf } from '../../support/errors.js';
import type { Path } from '../dialect.js';
import type { Site } from './site.js';

/** Each site's tables, by their settings, so that ten hubs do not hold ten copies. */
const TABLES: WeakMap<Site, Map<string, Observable<LookupTable>>> = new WeakMap();

export function lookupStep({ by, into, ...given }: LookupOptions, path: Path, site: Site): RecordOperator<unknown> {
  const options = { ...given, file: resolve(site.root, given.file) };
  const known = TABLES.get(site) ?? new Map<string, Observable<LookupTable>>();
  const settings = JSON.stringify(options);
  // It outlives a run, so that the next one of a schedule does not end on a file that was damaged meanwhile.
  const tables =
    known.get(settings) ?? tablesOf({ ...options, reloads: site.hangups, logger: site.logger }).pipe(shareReplay(1));
  TABLES.set(site, known.set(settings, tables));
  site.checks?.push(firstValueFrom(tables).catch((error) => site.findings.add([...path, 'file'], messageOf(error))));
  return lookupIn(tables, { by, into });
}
