import { createReadStream, existsSync, statSync } from 'node:fs';
import { z } from 'zod';
import type { Source } from '../../engine/source.js';
import { encodingOf } from '../../records/encodings/options.js';
import type { Payload } from '../../records/payload.js';
import { replaceable } from '../../support/host.js';
import { parseOptions } from '../../support/options.js';
import { readNamedPipe } from './pipes.js';
import { type FileSourceOptions, fileSourceSchema, type Input, readInputs } from './read-inputs.js';

/** Each read is a trip to the thread pool, and often makes a batch, which a file sink syncs. */
const CHUNK_BYTES = 256 * 1024;

const pathSchema: z.ZodType = z.string().min(1);
const pathsSchema: z.ZodType = z.union([pathSchema, z.array(pathSchema)], 'expected a path, or a list of paths');

/**
 * Reads a file, or several in turn, only as fast as the budget allows, and completes at the end. Each subscription
 * starts from the top. With no `encoding`, a `.csv`, `.tsv` or `.ion` file is read as such, and any other gives its
 * lines and JSON documents unchecked, for `splitRecords` to split and repair.
 *
 * @example fromFile('orders.csv').pipe(groupByKey('$.customerId'), sendBatches(toEventHubs({ connectionString })))
 */
export function fromFile(path: string | readonly string[], options: FileSourceOptions = {}): Source<Payload> {
  return replaceable('fromFile', readFiles, path, options);
}

function readFiles(path: string | readonly string[], options: FileSourceOptions): Source<Payload> {
  parseOptions('fromFile', pathsSchema, path);
  return readInputs([path].flat().map(fileInput), parseOptions('fromFile', fileSourceSchema, options));
}

export function fileInput(path: string): Input {
  const isPipe = (): boolean => existsSync(path) && statSync(path).isFIFO();
  return {
    name: path,
    path,
    encoding: encodingOf(path),
    isPipe,
    open: (signal) =>
      isPipe() ? readNamedPipe(path, signal) : createReadStream(path, { signal, highWaterMark: CHUNK_BYTES }),
  };
}
