import { resolve } from 'node:path';
import { messageOf } from '../support/errors.js';
import type { Path } from './dialect.js';
import { confinedTo, isTlsMaterial, readText } from './files.js';
import { choices, type Findings } from './findings.js';
import { isRecord, isSecretSetting } from './values.js';

/** Gives the secret of that name. */
export type SecretStore = (name: string) => unknown;

/** A doubled `$` makes it literal. With no braces, as in `$Default`, it is no reference. */
const REFERENCE = /\$(\$?)(env|path|secret|)\{([^}]*)(\}?)/g;
const SECRET_FORMS = 'Write $secret{id=NAME} or $secret{store=STORE,ref=NAME}.';
/** Nobody knows which of a user's own options, properties and records are secret. */
const USERS_OWN: readonly unknown[] = ['with', 'properties', 'values', 'set'];

/** Substitutes references in a parsed document, so that what they give is never read as YAML, or as a reference. */
export class References {
  readonly stores: Map<string, SecretStore | undefined> = new Map();
  /** Values not to show, whatever setting they are in. */
  readonly hidden: Set<string> = new Set();

  constructor(
    private readonly root: string,
    private readonly findings: Findings,
    private readonly secretVariables: readonly string[],
  ) {}

  async resolve(value: unknown, path: Path): Promise<unknown> {
    if (typeof value === 'string') return this.#substitute(value, path);
    if (Array.isArray(value)) return Promise.all(value.map((item, index) => this.resolve(item, [...path, index])));
    if (!isRecord(value)) return value;
    const members = Object.entries(value).map(async ([key, item]) => [key, await this.resolve(item, [...path, key])]);
    return Object.fromEntries(await Promise.all(members));
  }

  async #substitute(text: string, path: Path): Promise<string> {
    const failures: string[] = [];
    const values = await Promise.all(
      [...text.matchAll(REFERENCE)].map(async ([whole, doubled, kind = '', body = '', end]) => {
        if (doubled) return whole.slice(1);
        try {
          if (!end) throw new Error(`has a $${kind}{ with no }. For the characters themselves, write $$${kind}{.`);
          return await this.#lookUp(kind, body.trim(), path);
        } catch (error) {
          failures.push(messageOf(error));
          return whole;
        }
      }),
    );
    if (failures.length > 0) this.findings.add(path, failures.join(' '));
    const isHidden = values.some((value) => this.hidden.has(value));
    const result = text.replace(REFERENCE, () => values.shift() ?? '');
    if (isHidden) this.hidden.add(result);
    if (isSecretSetting(path) && !isTlsMaterial(path)) this.findings.secrets.push(result);
    return result;
  }

  async #lookUp(kind: string, body: string, path: Path): Promise<string> {
    const isVariable = kind === '' || kind === 'env';
    const value = isVariable ? variable(body) : await (kind === 'path' ? this.#file(body, path) : this.#secret(body));
    if (!isVariable || this.secretVariables.includes(body)) this.hidden.add(value);
    const mayBeSecret =
      this.hidden.has(value) || isSecretSetting(path) || path.some((step) => USERS_OWN.includes(step));
    if (mayBeSecret) this.findings.secrets.push(value);
    return value;
  }

  async #file(name: string, path: Path): Promise<string> {
    if (name === '') throw new Error('$path{} names no file.');
    const file = isTlsMaterial(path) ? confinedTo(this.root, name) : resolve(this.root, name);
    return filled(`the file ${name}`, () => readText(file));
  }

  async #secret(body: string): Promise<string> {
    const parts = (body.includes('=') ? body : `id=${body}`).split(',').map((part) => part.split(/=(.*)/s, 2));
    const given: Record<string, string> = Object.fromEntries(parts.map((pair) => pair.map((half) => half.trim())));
    const { store = 'default', id, ref = id, ...rest } = given;
    if (!ref || (id !== undefined && id !== ref) || Object.keys(rest).length > 0) throw new Error(SECRET_FORMS);
    if (!this.stores.has(store)) {
      const example = `Declare it, as in secrets: { ${store}: { type: folder, path: /run/secrets } }.`;
      const hint = this.stores.size === 0 ? example : choices(store, [...this.stores.keys()]);
      throw new Error(`the secret ${ref} needs the store ${store}, which is not under secrets. ${hint}`);
    }
    const read = this.stores.get(store);
    if (!read) throw new Error(`the secret ${ref} cannot be read until the store ${store} is mended.`);
    return filled(`the secret ${ref} of the store ${store}`, () => read(ref));
  }
}

function variable(name: string): string {
  if (!/^[\w.-]+$/.test(name)) throw new Error('a reference holds the name of a variable, with no default value.');
  const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  if (value?.trim()) return value;
  throw new Error(`the environment variable ${name} is ${value === undefined ? 'not set' : 'empty'}.`);
}

/** An editor or `echo` ends a file with a line break that is no part of the value. */
async function filled(subject: string, read: () => unknown): Promise<string> {
  let value: unknown;
  try {
    value = await read();
  } catch (error) {
    throw new Error(`${subject} ${messageOf(error)}.`);
  }
  if (typeof value !== 'string') throw new Error(`${subject} does not exist.`);
  if (value.trim() === '') throw new Error(`${subject} is empty.`);
  return value.replace(/(\r?\n)+$/, '');
}
