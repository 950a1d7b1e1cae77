// Runs the JavaScript of a FileTransform task. The context keeps its globals apart from ours, and is no sandbox.
import { inspect } from 'node:util';
import { type Context, compileFunction, createContext, runInContext, Script } from 'node:vm';
import { payloadOf } from '../../../operators/step.js';
import { Payload } from '../../../records/payload.js';
import { stringify } from '../../../records/stringify.js';
import { messageOf, RxhubError } from '../../../support/errors.js';
import { currentHost } from '../../../support/host.js';
import { defaultLogger, type Logger } from '../../../support/logger.js';
import { isMap } from '../../values.js';
import type { Inputs } from './expressions.js';

export interface RowScript {
  /** The task's id. */
  readonly task: string;
  readonly code: string;
  readonly inputs: Inputs;
  /** How long one row may take. Default 10,000. */
  readonly limitMs?: number;
}

export interface Slice {
  /** What each row became. The last row that was taken has no entry if the script failed on it. */
  readonly results: readonly Payload[][];
  readonly failure?: unknown;
}

/** Node starts a thread for each call that has a time limit, so the rows that wait share one call, for this long. */
const SLICE_MS = 20;
const RUN_SLICE = new Script('slice()');
const SCRIPT_FILE = 'script';
const SCRIPT_LINE = new RegExp(`(?:^|[ (])${SCRIPT_FILE}:(\\d+)`);
const FIELD_OF_ROW = /\brow(?:\.([\w$]+)|\[(['"])(.+?)\2\])/g;
/** A row is made outside the context, where lists and maps have other constructors. */
const PRELUDE = `
  Object.defineProperty(Array, Symbol.hasInstance, { value: Array.isArray });
  Object.defineProperty(Object, Symbol.hasInstance, { value: (value) => Object(value) === value });`;

/** Undefined if the code compiles. Nothing is run. */
export function syntaxErrorIn(code: string): string | undefined {
  try {
    new Script(code, { filename: SCRIPT_FILE });
    compile(code, createContext());
    return undefined;
  } catch (error) {
    const line = lineOf(error);
    return `${messageOf(error).replace(/^SyntaxError: /, '')}${line ? `, at line ${line} of the script` : ''}.`;
  }
}

/** Where in the script it was thrown, if that is known. */
export function lineOf(error: unknown): string | undefined {
  return SCRIPT_LINE.exec(String(Object(error).stack))?.[1];
}

/** A script, compiled once. */
export class ScriptRunner {
  readonly #globals: Context;
  /** The same globals as the script sees them. Only there can one be deleted. */
  readonly #globalThis: Context;
  readonly #transform: Transform;
  readonly #rowPrototype: object;
  readonly #limitMs: number;
  readonly #timed: Context = createContext();

  constructor({ task, code, inputs, limitMs = 10_000 }: RowScript) {
    const logger = loggerFor(task);
    const given = { logger, console: { ...logger, log: logger.info }, print: logger.info, Map, Set };
    const fixed = Object.entries({ ...given, inputs: Object.freeze({ ...inputs }) });
    // Not enumerable, which tells them from the globals that the script makes.
    const descriptors = fixed.map(([name, value]) => [name, { value, writable: true }]);
    this.#globals = createContext(Object.defineProperties({}, Object.fromEntries(descriptors)));
    runInContext(PRELUDE, this.#globals);
    this.#globalThis = runInContext('globalThis', this.#globals);
    this.#transform = compile(code, this.#globals);
    this.#rowPrototype = rowPrototype(code, logger.warn);
    this.#limitMs = limitMs;
  }

  /** Takes rows until there is none, the script fails on one, or the slice of time is over. */
  run(take: () => { readonly value: unknown } | undefined): Slice {
    const results: Payload[][] = [];
    this.#timed.slice = (): void => {
      const end = performance.now() + SLICE_MS;
      for (let row = take(); row; row = performance.now() < end ? take() : undefined) {
        results.push(this.#rowsFrom(row.value));
      }
    };
    try {
      RUN_SLICE.runInContext(this.#timed, { timeout: this.#limitMs + SLICE_MS, displayErrors: false });
      return { results };
    } catch (error) {
      if (Object(error).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') return { results, failure: error };
      const problem = `It was stopped after ${this.#limitMs / 1000} s.`;
      return { results, failure: new RxhubError('callback-failed', problem, { cure: 'Look for an endless loop.' }) };
    }
  }

  #rowsFrom(value: unknown): Payload[] {
    const globals = this.#globals;
    // As in Kestra, a row sees nothing that an earlier one has set.
    for (const name in globals) if (name !== 'rows') delete this.#globalThis[name];
    globals.rows = undefined;
    const given = (value instanceof Payload ? value : jsonPayload(value)).json();
    const { row, rows } = this.#transform(isMap(given) ? Object.setPrototypeOf(given, this.#rowPrototype) : given);
    const made = rows ?? [row];
    if (!Array.isArray(made)) throw new RxhubError('callback-failed', 'It set rows to something that is not a list.');
    return Array.from(made).flatMap((each) => (each === null || each === undefined ? [] : jsonPayload(each)));
  }
}

type Transform = (row: unknown) => { readonly row: unknown; readonly rows: unknown };

/** As a function, so that `let` and `const` are new for each row. */
function compile(code: string, parsingContext: Context): Transform {
  const options = { parsingContext, filename: SCRIPT_FILE };
  return compileFunction(`${code}\n;return { row, rows };`, ['row'], options) as Transform;
}

/**
 * Answers for the fields that a row lacks. As a path does, it finds one in another letter case. Of any other that the
 * script names it warns once, since a renamed column would else vanish from every event without a word.
 */
function rowPrototype(code: string, warn: Log): object {
  const unwarned = new Set(Array.from(code.matchAll(FIELD_OF_ROW), ([, plain, , quoted]) => plain ?? quoted));
  const get = (plain: object, name: string | symbol, row: Record<string, unknown>): unknown => {
    if (typeof name === 'symbol' || name in plain) return Reflect.get(plain, name, row);
    const wanted = name.toLowerCase();
    const twin = Object.keys(row).find((key) => key.toLowerCase() === wanted);
    if (twin !== undefined) return row[twin];
    if (unwarned.delete(name)) warn('the script reads the field "{}", which a row does not have.', name);
    return undefined;
  };
  return new Proxy({}, { get });
}

function jsonPayload(value: unknown): Payload {
  return payloadOf(stringify(value));
}

type Log = (format: unknown, ...values: unknown[]) => void;

/** As Java's loggers do, each puts the next value in place of a `{}`. */
function loggerFor(task: string): Record<keyof Logger | 'trace', Log> {
  const show = (value: unknown): string =>
    typeof value === 'string' ? value : inspect(value, { breakLength: Number.POSITIVE_INFINITY });
  const at =
    (level: keyof Logger): Log =>
    (format, ...values) => {
      const filled = show(format).replaceAll('{}', (mark) => (values.length > 0 ? show(values.shift()) : mark));
      (currentHost()?.logger ?? defaultLogger)[level]({ task }, [`${task}:`, filled, ...values.map(show)].join(' '));
    };
  return { trace: at('debug'), debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
