import { isDeepStrictEqual } from 'node:util';
import { redact } from '../azure/redact.js';
import { messageOf, RxhubError } from '../support/errors.js';
import { nearestName } from '../support/options.js';
import type { Mapping, Path, Place, Remark } from './dialect.js';
import type { YamlFile } from './yaml-file.js';

const MAX_SHOWN = 50;

/** Puts a message of the library's in a file's terms. `within` is the setting whose own options it speaks of. */
export type Wording = (message: string, within?: Path[number]) => string;

/** Collects problems and warnings by their path in our schema, and tells them by their place in the user's file. */
export class Findings {
  /** Struck from every message. */
  readonly secrets: string[] = [];
  readonly #problems: Remark[] = [];
  readonly #notes: Remark[] = [];
  readonly #origins: Mapping['origins'];
  readonly #faulty: Path[] = [];
  readonly #derived: (readonly [made: Path, written: Path])[] = [];

  constructor(
    private readonly name: string,
    private readonly file: YamlFile,
    private readonly mapping: Mapping,
    private readonly wording: Wording,
  ) {
    this.#origins = mapping.origins.toSorted(([a], [b]) => b.length - a.length);
  }

  /** Has what is found of a value that the loader made told of the one that it was made from. The first match counts. */
  derive(made: Path, written: Path): void {
    this.#derived.push([made, written]);
  }

  asWritten(path: Path): Path {
    const [made, written] = this.#derived.find(([prefix]) => startsWith(path, prefix)) ?? [[], []];
    return [...written, ...path.slice(made.length)];
  }

  /** Only the first problem of a value counts: the rest follow from it. */
  add(given: Path, message: string): undefined {
    const path = this.asWritten(given);
    if (this.#faulty.some((faulty) => startsWith(path, faulty) && faulty.length > 0)) return;
    this.excuse(path);
    const at = this.#placeOf(path);
    if (!this.mapping.problems.some((told) => isDeepStrictEqual(told.at, at))) this.#problems.push({ at, message });
  }

  /** Marks a value whose problem is told elsewhere. */
  excuse(path: Path): void {
    this.#faulty.push(this.asWritten(path));
  }

  note(path: Path, message: string): undefined {
    this.#notes.push({ at: this.#placeOf(this.asWritten(path)), message });
  }

  hasProblemWithin(path: Path): boolean {
    const written = this.asWritten(path);
    return this.#faulty.some((faulty) => startsWith(faulty, written));
  }

  /** Calls a library function, and takes its refusal as a problem of the setting that it names under `path`. */
  attempt<T>(path: Path, make: () => T): T | undefined {
    try {
      return make();
    } catch (error) {
      const setting = (error instanceof RxhubError && error.setting) || '';
      const message = messageOf(error).replace(/^\w+: /, '');
      const rest = setting && message.startsWith(setting) ? message.slice(setting.length).replace(/^:? /, '') : message;
      return this.add([...path, ...withoutUnits(setting).split('.').filter(Boolean)], this.wording(rest, path.at(-1)));
    }
  }

  /** What the library says while the file runs, in the file's terms and without its secrets. */
  readonly reword = (message: string): string => this.wording(redact(message, this.secrets));

  /** The characters of the scalar that a value came from. */
  typedAt(path: Path): string | undefined {
    const place = this.#placeOf(path);
    return 'line' in place ? undefined : this.file.locate(place).typed;
  }

  get warnings(): string[] {
    return this.#tell([...this.mapping.notes, ...this.#notes]);
  }

  /** The error's `problems` has everything that is wrong, as lines of the form `file:line: field: message`. */
  throwIfAny(): void {
    const problems = this.#tell([...this.mapping.problems, ...this.#problems]);
    if (problems.length === 0) return;
    const heading = `${this.name} has ${problems.length === 1 ? 'a problem' : `${problems.length} problems`}:`;
    const rest = problems.length > MAX_SHOWN ? [`and ${problems.length - MAX_SHOWN} more.`] : [];
    const message = [heading, ...problems.slice(0, MAX_SHOWN), ...rest].join('\n');
    throw Object.assign(new RxhubError('invalid-config', message), { problems });
  }

  #placeOf(path: Path): Place {
    const [ours, theirs] = this.#origins.find(([prefix]) => startsWith(path, prefix)) ?? [[], []];
    return 'line' in theirs ? theirs : [...theirs, ...path.slice(ours.length)];
  }

  #tell(remarks: readonly Remark[]): string[] {
    const lines = remarks
      .map(({ at, message }) => ({ message, ...('line' in at ? at : { ...this.file.locate(at), field: fieldOf(at) }) }))
      .sort((a, b) => a.line - b.line)
      .map(({ line, field, message }) => `${this.name}:${line}: ${field && `${field}: `}${message}`);
    return [...new Set(lines.map((line) => redact(line, this.secrets).replace(/\s*\n\s*/g, ' ')))];
  }
}

/** A file writes the library's `timeoutMs` as `timeout`, since its value has a unit. */
export function withoutUnits(text: string): string {
  return text.replace(/(?<=[a-z])Ms\b/g, '');
}

/** A sentence to append, with its space: the nearest name if one is near, and else the advice, if there is any. */
export function didYouMean(given: string, allowed: readonly string[], advice: string = ''): string {
  const nearest = nearestName(given, allowed);
  return nearest === undefined ? advice && ` ${advice}` : ` Did you mean ${nearest}?`;
}

/** The nearest name, if one is near, and all that are allowed. */
export function choices(given: string, allowed: readonly string[]): string {
  const all = allowed.length === 0 ? 'There is none to choose from.' : `Allowed: ${allowed.join(', ')}.`;
  return `${didYouMean(given, allowed)} ${all}`.trimStart();
}

function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length <= path.length && prefix.every((step, index) => String(step) === String(path[index]));
}

function fieldOf(path: Path): string {
  // Where `: ` was mistyped, YAML takes the value for a part of the key.
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step.replace(/[\s:=].*/s, '…')}`));
  return steps.join('').replace(/^\./, '');
}
