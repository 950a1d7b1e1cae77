import * as yaml from 'yaml';
import { messageOf } from '../support/errors.js';
import type { Path, Remark, Written } from './dialect.js';

/** Causes that the parser's own message does not name. */
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/[[{,].*(?<!["'])\$\w*\{/, ' Inside [ ] or { }, put a reference in quotes.'],
  [/[[{,].*(?<!["'])\$[^\s"',]*\[/, ' Inside [ ] or { }, put a path that has brackets in single quotes.'],
  [/(?<![$"'{])\{(\$[.[][^{}]*|\w+)\}/, ' Put a template, such as {hub}/{yyyy}, in quotes.'],
  [/\u00A0/, ' The line has a no-break space: type an ordinary one.'],
  [/^```/, ' Remove the ``` lines.'],
];

/** In place of the parser's messages that have a part of the value in them. */
const UNQUOTED: Readonly<Partial<Record<yaml.YAMLError['code'], string>>> = {
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts no known escape. Use single quotes',
  TAG_RESOLVE_FAILED: 'a value that begins with ! is a tag. For text, use quotes',
};

/** A file's text, what it holds as YAML, and the line of each value. */
export class YamlFile implements Written {
  readonly data: unknown;
  /** Why it is not YAML. */
  readonly faults: readonly Remark[];
  readonly #lines: yaml.LineCounter = new yaml.LineCounter();
  readonly #document: yaml.Document;

  constructor(readonly text: string) {
    // Pretty errors quote the line, which may hold a secret, and so do the warnings that it would print itself.
    const discreet = { prettyErrors: false, logLevel: 'error' } as const;
    this.#document = yaml.parseDocument(text, { ...discreet, lineCounter: this.#lines, merge: true });
    const faults = [...this.#document.errors, ...this.#document.warnings].map((error) => this.#explain(error));
    yaml.visit(this.#document, {
      Pair: (_key, { key }) => {
        // A name is text, so `007` and `1.10` stay as they were typed.
        if (yaml.isScalar(key) && ['number', 'boolean'].includes(typeof key.value)) key.value = key.source;
      },
      Alias: (_key, alias) => {
        if (alias.resolve(this.#document)) return;
        // The parser's own message quotes the name, which may be a password that begins with a star.
        const message =
          'a value that begins with * is an alias, and no anchor above has its name. For text, use quotes.';
        faults.push({ at: { line: this.#lineOf(alias) ?? 1, field: '' }, message });
      },
    });
    try {
      if (faults.length === 0) this.data = acyclic(this.#document.toJS());
    } catch (error) {
      faults.push({ at: [], message: `is not valid YAML: ${messageOf(error)}` });
    }
    this.faults = faults;
  }

  /** Where the value is or, if there is none, its nearest ancestor. */
  locate(path: Path): { readonly line: number; readonly typed?: string | undefined } {
    let node: unknown = this.#document.contents;
    let line = this.#lineOf(node) ?? 1;
    for (const step of path) {
      const entry = this.#entryOf(node, step);
      if (!entry) return { line };
      line = this.#lineOf(entry.key) ?? line;
      node = entry.value;
    }
    node = this.#resolve(node);
    return { line, typed: yaml.isScalar(node) ? node.source : undefined };
  }

  #entryOf(parent: unknown, step: string | number): { key: unknown; value: unknown } | undefined {
    const node = this.#resolve(parent);
    if (yaml.isSeq(node))
      return Object.hasOwn(node.items, step) ? { key: node.get(step, true), value: node.get(step, true) } : undefined;
    // One value may stand for a list of one.
    if (step === 0 && yaml.isNode(node) && !(yaml.isMap(node) && node.has('0'))) return { key: undefined, value: node };
    if (!yaml.isMap(node)) return undefined;
    const own = node.items.find(({ key }) => yaml.isScalar(key) && String(key.value) === String(step));
    const merged = node.items.find(({ key }) => yaml.isScalar(key) && key.source === '<<')?.value;
    const bases = yaml.isSeq(merged) ? merged.items : [merged];
    return own ?? bases.map((base) => this.#entryOf(base, step)).find((entry) => entry !== undefined);
  }

  #resolve(node: unknown): unknown {
    return yaml.isAlias(node) ? node.resolve(this.#document) : node;
  }

  #lineOf(node: unknown): number | undefined {
    return yaml.isNode(node) && node.range ? this.#lines.linePos(node.range[0]).line : undefined;
  }

  #explain({ code, message, pos: [offset] }: yaml.YAMLError): Remark {
    const { line } = this.#lines.linePos(offset);
    const at = { line, field: '' };
    if (code === 'MULTIPLE_DOCS') return { at, message: 'a second YAML document begins here. Keep one in a file.' };
    const text = this.text.slice(this.#lines.lineStarts[line - 1], this.#lines.lineStarts[line]);
    const hint = HINTS.find(([pattern]) => pattern.test(text))?.[1] ?? '';
    // What follows a colon is the text that was met.
    return { at, message: `not valid YAML: ${UNQUOTED[code] ?? message.replace(/: .*/s, '')}.${hint}` };
  }
}

function acyclic(data: unknown): unknown {
  try {
    JSON.stringify(data);
    return data;
  } catch {
    throw new Error('an alias stands inside its own anchor.');
  }
}
