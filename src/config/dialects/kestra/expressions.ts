import { resolve } from 'node:path';
import { didYouMean } from '../../findings.js';
import { isMap } from '../../values.js';
import type { Field } from '../mapping.js';

export type Inputs = Readonly<Record<string, string>>;

/**
 * Fills in the expressions in a field, at any depth. In `data`, text that looks like a reference of ours stays text;
 * in a `setting` with no expression it is one.
 */
export type Render = (field: Field, kind: 'setting' | 'data') => Field;

const EXPRESSION = /\{\{.*?\}\}|\{%.*?%\}/gs;
const SECRET = /\{\{\s*secret\(\s*['"]([\w.-]+)['"]\s*\)\s*\}\}/;
const INPUT = /^\{\{\s*inputs(?:\.([\w-]+)|\[(['"])(.+)\2\])\s*\}\}$/;
const OUTPUT = /^\s*\{\{\s*outputs(?:\.([\w-]+)|\[(['"])([\w-]+)\2\])(?:\.uri|\[(['"])uri\4\])\s*\}\}\s*$/;
const INPUT_FIELDS = ['id', 'type', 'description', 'displayName', 'defaults', 'required'] as const;

export function createRenderer(values: Inputs, hasSecretStores: boolean): Render {
  const inputs = new Map(Object.entries(values));

  const evaluate = (expression: string, field: Field): string => {
    const [, plainName, , name = plainName] = INPUT.exec(expression) ?? [];
    if (name === undefined) {
      const advice = 'Write the value here, or give it as an input with --input NAME=VALUE.';
      const known = "{{ secret('NAME') }}, {{ inputs.NAME }} and, as all of a from, {{ outputs.ID.uri }}";
      field.refuse(`${expressionIn(expression)} is not evaluated: only ${known} are. ${advice}`);
    } else if (!inputs.has(name)) {
      const advice = didYouMean(name, [...inputs.keys()], `Give it with --input ${name}=VALUE.`);
      field.refuse(`the input ${name} has no value.${advice}`);
    }
    return inputs.get(name ?? '') ?? expression;
  };

  const renderText = (text: string, field: Field): string =>
    text
      .split(SECRET)
      .map((part, index) => {
        if (index % 2 === 1) return hasSecretStores ? `$secret{id=${part}}` : `$env{${part}}`;
        return escapeReferences(part.replace(EXPRESSION, (expression) => evaluate(expression, field)));
      })
      .join('');

  const render: Render = (field, kind) => {
    const { value } = field;
    if (Array.isArray(value)) return field.as(field.items().map((item) => render(item, kind).value));
    if (isMap(value)) {
      return field.as(Object.fromEntries(field.entries().map(([key, member]) => [key, render(member, kind).value])));
    }
    // A row is JSON on its way, where bytes are base64.
    if (value instanceof Uint8Array) return field.as(Buffer.from(value).toString('base64'));
    const isRendered = typeof value === 'string' && (kind === 'data' || value.search(EXPRESSION) >= 0);
    return isRendered ? field.as(renderText(value, field)) : field;
  };
  return render;
}

/** The first one, without what it quotes, which may be a secret. */
export function expressionIn(text: string): string | undefined {
  return text.match(EXPRESSION)?.[0].replace(/(['"]).*\1/s, '…');
}

/** The task's id, if the field is `{{ outputs.ID.uri }}`. */
export function outputNamedBy({ value }: Field): string | undefined {
  const [, plainId, , id = plainId] = (typeof value === 'string' && OUTPUT.exec(value)) || [];
  return id;
}

/** The names that `secret()` is called with, at any depth. */
export function secretsIn(value: unknown): string[] {
  if (typeof value === 'string') return value.split(SECRET).filter((_part, index) => index % 2 === 1);
  return isMap(value) || Array.isArray(value) ? Object.values(value).flatMap(secretsIn) : [];
}

/** A task alone declares nothing, and takes whatever is given. */
export function inputsOf(declarations: Field, given: Inputs): Inputs {
  const values = new Map(Object.entries(given));
  const declared = declarations.items().flatMap((declaration) => {
    const { id, type, defaults } = declaration.members(INPUT_FIELDS);
    const name = id.required().text();
    if (name === undefined) return [];
    const typed = values.get(name);
    // A path on the command line starts from the working directory, and one in the file from the file's folder.
    const value = typed && type.text()?.toUpperCase() === 'FILE' ? resolve(typed) : (typed ?? textOf(defaults));
    if (value !== undefined) values.set(name, value);
    return [name];
  });
  for (const name of declarations.isSet ? Object.keys(given) : []) {
    if (!declared.includes(name)) declarations.refuse(`--input gives ${name}, which is not declared here.`);
  }
  return Object.fromEntries(values);
}

function textOf(field: Field): string | undefined {
  const { value } = field;
  if (value === undefined || value === null) return undefined;
  return typeof value === 'object' ? JSON.stringify(value) : (field.text() ?? '');
}

/** A doubled `$` makes a reference of ours literal, as far as its closing brace. */
function escapeReferences(text: string): string {
  return text.replace(/\$(env|path|secret|)\{[^}]*/g, (reference) => `$${reference}`);
}
