// What all dialects share: building our document from fields, and the settings of ours that their files may carry.
import type { Mapping, Path, Place, Written } from '../dialect.js';
import { CONFIG_VERSION, SHARED_KEYS } from '../schema/config.js';
import { Field, isMap, type Remarks } from './field.js';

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

/** Undefined if none of the three is set, which means Azure's default credential. */
export function servicePrincipalOf(tenantId: Field, clientId: Field, clientSecret: Field): Field | undefined {
  const given = [tenantId, clientId, clientSecret].find((field) => field.isSet);
  const hint = 'A service principal needs its tenant, client id and secret. For a managed identity, set none of them.';
  return given?.as({
    tenantId: tenantId.required(hint),
    clientId: clientId.required(hint),
    clientSecret: clientSecret.required(hint),
  });
}

/** For `fieldNames`: the settings that a product calls what we do. */
export function alike(...names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, name]));
}
