import type { RecordOperator } from '../operators/step.js';

/** The keys and indexes that lead to a value. */
export type Path = readonly (string | number)[];

/** A place in the user's file: a path into its YAML or, in text that is not YAML, a line and a name for what is there. */
export type Place = Path | { readonly line: number; readonly field: string };

export interface Remark {
  readonly at: Place;
  /** Follows `file:line: field: `. It never quotes a value that may be a secret. */
  readonly message: string;
}

export interface Written {
  readonly text: string;
  /** The text as YAML, with its references unresolved. Undefined if it is not YAML. */
  readonly data: unknown;
  /** For a scalar, `typed` is its characters: `007` where YAML reads the number 7. */
  locate(path: Path): { readonly typed?: string | undefined };
}

export interface Mapping {
  /** What a file in our own schema would hold. References are resolved afterwards, and undefined members left out. */
  readonly document: unknown;
  /** Where parts of `document` came from. A part that is not listed is looked for under its nearest listed ancestor. */
  readonly origins: readonly (readonly [ours: Path, theirs: Place])[];
  /** Any of these stops the run. */
  readonly problems: readonly Remark[];
  /** Shown as warnings. */
  readonly notes: readonly Remark[];
  /** Steps that our schema has no words for. `document` names them as it would a module's exports. */
  readonly operators?: ReadonlyMap<string, RecordOperator<unknown>>;
}

/** Another product's config format, as a pure mapping onto ours. */
export interface Dialect {
  readonly name: string;
  /** The product's field for each setting of a source or sink that it has one for, by the library's name for it. */
  readonly fieldNames: Readonly<Record<string, string>>;
  /** The codes of refusals that fail the product's pipeline, where a run of ours would wait for a cure. */
  readonly finalCodes?: readonly string[];
  /** Each source begins when the one before it has ended. */
  readonly runsInTurn?: boolean;
  recognises(file: Written): boolean;
  /** `inputs` are those of `--input NAME=VALUE`. */
  map(file: Written, inputs: Readonly<Record<string, string>>): Mapping;
  /** The environment variables that the file calls secrets. */
  secretVariables?(file: Written): readonly string[];
}
