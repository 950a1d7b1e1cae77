// The library's messages name its options. Whoever wrote a file knows them by that file's names.
import type { Logger } from '../support/logger.js';
import type { Dialect } from './dialect.js';
import { type Wording, withoutUnits } from './findings.js';
import { CONFIG_FORM, type Form } from './schema.js';
import { DURATIONS, withUnit } from './values.js';

const ENTRIES: readonly Form[] = ['sources', 'sinks'].flatMap((key) => innerForms(CONFIG_FORM.properties?.[key] ?? {}));
/** The settings of a source or a sink, and those at any depth. */
const OUTER_NAMES: ReadonlySet<string> = new Set(ENTRIES.flatMap(namesIn));
const ALL_NAMES: ReadonlySet<string> = new Set(ENTRIES.flatMap(allNamesIn));

/** Words and the dots between them, unless they are part of a path, an address or a quoted name. */
const WORDS = /(?<![\w$./\\"'-])[a-z]\w*(?:\.[a-z]\w*)*(?![\w/\\"=-]|\.\w)/g;
/** With no capital and no dot, as `namespace`, a name is also English. It is a setting only where one must stand. */
const BEFORE_A_SETTING = /\b(?:check|in) $/i;
const LIBRARY_FUNCTION = /\b(?:fromEventHubs|to[A-Z]\w+): /g;
/** As the shape of a stored window is described. */
const WINDOW_SPAN = /\b(size|hop|gap)Ms: (\d+)(?=[,)])/g;
const STORE_FUNCTION = /\b(blob|file|memory)Checkpoints\(\)/g;

/** `dialect` is undefined for a file of our own. */
export function wordingOf(dialect: Dialect | undefined): Wording {
  const fieldNames = new Map(Object.entries(dialect?.fieldNames ?? {}));

  function inFile(name: string): string {
    const [outer = '', ...inner] = name.split('.');
    if (![outer, ...inner].every((step) => ALL_NAMES.has(step))) return name;
    return dialect && OUTER_NAMES.has(outer) ? `rxhub.${withoutUnits(name)}` : withoutUnits(name);
  }

  return (message, within) =>
    withDurations(withoutFunctions(message)).replace(WORDS, (name, at: number, text: string) => {
      const field = fieldNames.get(`${within}.${name}`) ?? fieldNames.get(name);
      if (/[A-Z.]/.test(name)) return field ?? inFile(name);
      return field && BEFORE_A_SETTING.test(text.slice(0, at)) ? field : name;
    });
}

function withoutFunctions(message: string): string {
  return message.replace(LIBRARY_FUNCTION, '').replace(STORE_FUNCTION, '{ type: $1 }');
}

function withDurations(message: string): string {
  return message.replace(
    WINDOW_SPAN,
    (_all, name: string, ms: string) => `${name}: ${withUnit(Number(ms), DURATIONS)}`,
  );
}

/** Makes a cure's `rxhub state delete FILE STEP` a command that can be pasted into a shell. */
export function namingFile(message: string, file: string): string {
  return message.replace(/"rxhub state delete FILE (.+)"\./, (_all, step: string) => {
    const words = step !== '--all' && step.startsWith('-') ? [file, '--', step] : [file, step];
    return `"rxhub state delete ${words.map(shellWord).join(' ')}".`;
  });
}

function shellWord(text: string): string {
  return /^[\w./:@+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export type Reword = (message: string) => string;

export function rewordedLogger(logger: Logger, reword: Reword): Logger {
  const reworded = (fields: object): object =>
    'reason' in fields ? { ...fields, reason: reword(String(fields.reason)) } : fields;
  function at(level: keyof Logger): Logger[typeof level] {
    return (fields, message) => logger[level](reworded(fields), reword(message));
  }
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

/** The alternatives of a value, or the form of its items. */
function innerForms({ anyOf = [], oneOf = [], items, additionalProperties }: Form): Form[] {
  return [...anyOf, ...oneOf, items, additionalProperties].filter((form) => typeof form === 'object');
}

function namesIn(form: Form): string[] {
  return [...Object.keys(form.properties ?? {}), ...innerForms(form).flatMap(namesIn)];
}

function allNamesIn(form: Form): string[] {
  const { properties = {} } = form;
  return [...Object.keys(properties), ...[...Object.values(properties), ...innerForms(form)].flatMap(allNamesIn)];
}
