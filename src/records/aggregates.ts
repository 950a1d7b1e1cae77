// Sums records up by their fields, for a window that is written with no code.
import { ByteSlice } from '../support/byte-slice.js';
import { RxhubError } from '../support/errors.js';
import { addDecimals, compareDecimals, type Decimal, divideDecimal, parseDecimal, spellDecimal } from './decimal.js';
import { Container, type Member } from './edits/container.js';
import { Name } from './outline.js';
import { keySpelled, type Path, sliceAt } from './path.js';
import { type Payload, recordOf } from './payload.js';
import { outlinedJsonOf } from './stringify.js';

/** A value that a record has, and that is neither null nor empty, as a blank cell of CSV is. */
interface Sample {
  readonly json: ByteSlice;
  /** As a key is spelled. */
  readonly text: string;
  readonly time: number;
  readonly path: Path;
}

/** A record joins a window as two sessions join each other. `Part` is stored, so its form must not change. */
interface Fold<Part> {
  /** Throws for a value of the wrong kind. */
  of(sample: Sample): Part;
  /** May change `earlier` in place. */
  merge(earlier: Part, later: Part): Part;
  /** As JSON. */
  result(part: Part): string;
  /** The result where no record had the field. Default `null`. */
  readonly ofNone?: string;
}

type Timed = readonly [time: number, json: string];

const count: Fold<number> = { of: () => 1, merge: (earlier, later) => earlier + later, result: String, ofNone: '0' };

const sum: Fold<Decimal> = { of: numberIn, merge: addDecimals, result: spellDecimal };

const min: Fold<Decimal> = { ...sum, merge: (one, other) => (compareDecimals(other, one) < 0 ? other : one) };

const max: Fold<Decimal> = { ...sum, merge: (one, other) => (compareDecimals(other, one) > 0 ? other : one) };

const mean: Fold<readonly [sum: Decimal, count: number]> = {
  of: (sample) => [numberIn(sample), 1],
  merge: (earlier, later) => [addDecimals(earlier[0], later[0]), earlier[1] + later[1]],
  result: ([total, samples]) => String(divideDecimal(total, samples)),
};

const first: Fold<Timed> = {
  of: ({ time, json }) => [time, json.bytes.toString()],
  merge: (earlier, later) => (later[0] < earlier[0] ? later : earlier),
  result: ([, json]) => json,
};

const last: Fold<Timed> = { ...first, merge: (earlier, later) => (later[0] < earlier[0] ? earlier : later) };

const distinct: Fold<Set<string>> = {
  of: ({ text }) => new Set<string>().add(text),
  merge(earlier: Set<string>, later: Set<string>): Set<string> {
    for (const text of later) earlier.add(text);
    return earlier;
  },
  result: ({ size }) => String(size),
  ofNone: '0',
};

const FOLDS = { count, sum, min, max, mean, first, last, distinct };

export type AggregateKind = keyof typeof FOLDS;

export const AGGREGATE_KINDS: readonly AggregateKind[] = Object.keys(FOLDS) as AggregateKind[];

export interface Aggregate {
  readonly name: string;
  readonly kind: AggregateKind;
  /** Left out only for a count of all records. */
  readonly path: Path | undefined;
}

/** A part for each aggregate, or null while no record has had its field. */
export type Totals = unknown[];

export class Aggregates {
  /** The same for all that give the same totals. */
  readonly text: string;
  /** In the order of the totals: by name, so that a config may reorder them. */
  readonly #stored: readonly Aggregate[];
  readonly #names: readonly Name[];

  constructor(private readonly shown: readonly Aggregate[]) {
    this.#names = shown.map(({ name }) => new Name(name));
    this.#stored = shown.toSorted((one, other) => (one.name < other.name ? -1 : 1));
    this.text = this.#stored.map(({ name, kind, path }) => `${name}: ${kind}(${path?.text ?? ''})`).join(', ');
  }

  initial(): Totals {
    return this.#stored.map(() => null);
  }

  /** Reads all of the record first, so that if it throws, the totals are as they were. */
  add(totals: Totals, record: Payload, time: number): Totals {
    let json: ByteSlice | undefined;
    const own = this.#stored.map(({ kind, path }) => {
      if (!path) return 1;
      json ??= outlinedJsonOf(record);
      const found = sliceAt(json, path);
      const text = found && keySpelled(found);
      return found && text ? FOLDS[kind].of({ json: found, text, time, path }) : null;
    });
    return this.merge(totals, own);
  }

  merge(earlier: Totals, later: Totals): Totals {
    for (const [index, { kind }] of this.#stored.entries()) {
      const fold: Fold<unknown> = FOLDS[kind];
      if (later[index] === null) continue;
      earlier[index] = earlier[index] === null ? later[index] : fold.merge(earlier[index], later[index]);
    }
    return earlier;
  }

  /** A JSON object, with a member for each aggregate. */
  results(totals: Totals): Payload {
    const members = this.shown.map((aggregate, index): Member => {
      const fold: Fold<unknown> = FOLDS[aggregate.kind];
      const part = totals[this.#stored.indexOf(aggregate)];
      const json = part === null ? (fold.ofNone ?? 'null') : fold.result(part);
      return [this.#names[index] as Name, new ByteSlice(Buffer.from(json))];
    });
    return recordOf(Container.ofMembers(members));
  }
}

/** Azure often writes a number as text. One past the range of a double would have no mean. */
function numberIn({ text, path }: Sample): Decimal {
  const number = Number.isFinite(Number(text)) && parseDecimal(text);
  if (number) return number;
  throw new RxhubError('undecodable', `The value at ${path.text} is not a number.`);
}
