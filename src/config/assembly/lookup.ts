import { resolve } from 'node:path';
import { type LookupOptions, lookup } from '../../operators/lookup.js';
import type { RecordOperator } from '../../operators/step.js';
import { LookupTable } from '../../records/lookup-table.js';
import { messageOf } from '../../support/errors.js';
import type { Path } from '../dialect.js';
import type { Site } from './site.js';

export function lookupStep(given: LookupOptions, path: Path, site: Site): RecordOperator<unknown> {
  const options = { ...given, file: resolve(site.root, given.file) };
  const operator = lookup({ ...options, reloads: site.hangups, logger: site.logger });
  site.checks?.push(LookupTable.read(options).catch((error) => site.findings.add([...path, 'file'], messageOf(error))));
  return operator;
}
