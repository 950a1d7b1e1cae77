import { addAbortSignal } from 'node:stream';
import { parseOptions } from '../../core/options.js';
import type { Payload } from '../../records/payload.js';
import type { Source } from '../source.js';
import { type FileSourceOptions, fileSourceSchema, type Input, readInputs } from './read-inputs.js';

export const STDIN: Input = { name: 'stdin', open: (signal) => addAbortSignal(signal, process.stdin) };

/**
 * Reads standard input as `fromFile` reads a file, so a slow sink slows the writer. A pipe cannot be read again: what
 * is in flight when the run fails is gone, and the end of the run closes the pipe.
 */
export function fromStdin(options: FileSourceOptions = {}): Source<Payload> {
  return readInputs([STDIN], parseOptions('fromStdin', fileSourceSchema, options));
}
