// What all dialects share: building our document from fields, and the settings of ours that their files may carry.

import type { Mapping, Path, Place, Remark, Written } from '../dialect.js';
import { didYouMean } from '../findings.js';
import { CONFIG_VERSION, SHARED_KEYS } from '../schema.js';
import { isMap, spellingOf, TRUTH_WORDS } from '../values.js';

/** A part of our document. Any value in it may be a `Field`. */
export type Part = Readonly<Record<string, unknown>>;

/** A source or a sink, and the field that names it. */
export interface Named {
  readonly name: Field;
  readonly entry: Field;
}

export function mapping(file: Pick<Written, 'data' | 'locate'>, map: (root: Field) => Part): Mapping {
  const remarks: Remarks = { problems: [], notes: [] };
  const root = new Field(file.data, [], { ...remarks, file });
  const shared = Object.fromEntries(SHARED_KEYS.map((key) => [key, root.get(key)]));
  const origins: [Path, Place][] = [];
  const unwrap = (part: unknown, path: Path): unknown => {
    if (part instanceof Field) {
      origins.push([path, part.at]);
      return unwrap(part.value, path);
    }
    if (Array.isArray(part)) return part.map((item, index) => unwrap(item, [...path, index]));
    if (!isMap(part)) return part;
    const members = Object.entries(part).map(([key, value]) => [key, unwrap(value, [...path, key])]);
    return Object.fromEntries(members.filter(([, value]) => value !== undefined));
  };
  return { document: unwrap({ version: CONFIG_VERSION, ...shared, ...map(root) }, []), origins, ...remarks };
}

export function byName(all: readonly Named[]): Part {
  const entries = new Map<string, Field>();
  for (const { name, entry } of all) {
    const text = name.required().text();
    if (text !== undefined && entries.has(text)) name.refuse('is used twice. Give each a name of its own.');
    else if (text !== undefined) entries.set(text, entry);
  }
  return Object.fromEntries(entries);
}

/** Lays an `rxhub:` block, which holds settings of ours, over a source or sink. Its steps go between the two lists. */
export function withOwn(own: Field, mapped: Part, before: readonly Field[] = [], after: readonly Field[] = []): Part {
  const steps = [...before, ...own.get('steps').items(), ...after];
  return { ...mapped, ...Object.fromEntries(own.entries()), steps: steps.length > 0 ? steps : undefined };
}

/** Of a tenant, a client id and a secret. Undefined if none is set, which means Azure's default credential. */
export function servicePrincipalOf(fields: readonly Field[]): Field | undefined {
  const given = fields.find((field) => field.isSet);
  if (!given) return undefined;
  const hint = 'A service principal needs its tenant, client id and secret. For a managed identity, set none of them.';
  const [tenantId, clientId, clientSecret] = fields.map((field) => field.required(hint));
  return given.as({ tenantId, clientId, clientSecret });
}

/** For `fieldNames`: the settings that a product calls what we do. */
export function alike(...names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, name]));
}

/** What a mapping has to say about a file. */
interface Remarks {
  readonly problems: Remark[];
  readonly notes: Remark[];
}

/**
 * A value in another product's file, with its place. Put into our document, it stands for its value, and our schema's
 * complaints about it name that place. A reading that fails is remarked on and gives undefined, so that one pass finds
 * every problem.
 */
export class Field {
  constructor(
    readonly value: unknown,
    readonly at: Place,
    private readonly remarks: Remarks & { readonly file: Pick<Written, 'locate'> },
  ) {}

  /** The products' consoles save a field that was left blank as null or as empty text. */
  get isSet(): boolean {
    return this.value !== undefined && this.value !== null && this.value !== '';
  }

  /** Another value that comes from this place, or from the one given. */
  as(value: unknown, at: Place = this.at): Field {
    return new Field(value, at, this.remarks);
  }

  or(fallback: unknown): Field {
    return this.isSet ? this : this.as(fallback);
  }

  /** For the document, which leaves out what is undefined. */
  optional(): Field {
    return this.or(undefined);
  }

  required(hint = ''): Field {
    if (!this.isSet) this.refuse(`is missing. ${hint}`.trim());
    return this.optional();
  }

  refuse(message: string): undefined {
    this.remarks.problems.push({ at: this.at, message });
  }

  note(message: string): undefined {
    this.remarks.notes.push({ at: this.at, message });
  }

  get(key: string): Field {
    return this.#child(key, isMap(this.value) && Object.hasOwn(this.value, key) ? this.value[key] : undefined);
  }

  /** Refuses any member that is not named here. `foreign` has the advice for those that the product knows. */
  members<const Name extends string>(
    names: readonly Name[],
    foreign: Readonly<Record<string, string>> = {},
  ): Record<Name, Field> {
    for (const [name, field] of this.entries()) {
      if (names.some((known) => known === name)) continue;
      const hint = didYouMean(name, names, `Allowed: ${names.join(', ')}.`);
      field.refuse((Object.hasOwn(foreign, name) && foreign[name]) || `is not a field that rxhub reads.${hint}`);
    }
    return Object.fromEntries(names.map((name) => [name, this.get(name)])) as Record<Name, Field>;
  }

  entries(): [string, Field][] {
    if (isMap(this.value)) return Object.keys(this.value).map((key) => [key, this.get(key)]);
    if (this.isSet) this.refuse('expected names with values, each as "name: value".');
    return [];
  }

  /** A single value is a list of one. */
  items(): Field[] {
    if (Array.isArray(this.value)) return this.value.map((item, index) => this.#child(index, item));
    return this.isSet ? [this] : [];
  }

  /** A number is as it was typed. */
  text(): string | undefined {
    const { value, at } = this;
    if (!this.isSet) return undefined;
    if (typeof value === 'object') return this.refuse('expected text.');
    if (typeof value !== 'number' || 'line' in at) return String(value);
    return spellingOf(value, this.remarks.file.locate(at).typed);
  }

  integer(least: number): number | undefined {
    const text = typeof this.value === 'number' ? String(this.value) : this.text()?.trim();
    if (text === undefined) return undefined;
    if (/^[-+]?\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    return this.#unexpected(Number.isFinite(least) ? `a whole number from ${least}` : 'a whole number');
  }

  flag(fallback: boolean): boolean {
    return this.choice(TRUTH_WORDS, 2) ?? fallback;
  }

  /** What the field's word stands for, in any letter case. A message lists the first `shown` words. */
  choice<const T>(meanings: Readonly<Record<string, T>>, shown?: number): T | undefined {
    const text = this.text()?.trim();
    if (text === undefined) return undefined;
    const words = Object.keys(meanings);
    const word = words.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
    if (word !== undefined) return meanings[word];
    return this.#unexpected(`one of ${words.slice(0, shown).join(', ')}`, didYouMean(text, words));
  }

  /** References are resolved after the mapping, so they cannot steer it. */
  get hasReference(): boolean {
    return typeof this.value === 'string' && /\$[a-z]*\{/.test(this.value);
  }

  #unexpected(expected: string, hint = ''): undefined {
    return this.refuse(`expected ${expected}.${this.hasReference ? ' This field takes no reference.' : hint}`);
  }

  #child(key: Path[number], value: unknown): Field {
    return new Field(value, 'line' in this.at ? this.at : [...this.at, key], this.remarks);
  }
}

/** Says of each field that is set that it does nothing, and why. */
export function noteUnused(reason: string, ...fields: readonly Field[]): void {
  for (const field of fields) if (field.isSet) field.note(`has no effect: ${reason}.`);
}
