// Where a task's rows come from. The tasks that would pass files to each other become one source and its steps.
import { mapValue } from '../../../operators/map-value.js';
import { payloadOf, payloadStep, type RecordOperator } from '../../../operators/step.js';
import { messageOf } from '../../../support/errors.js';
import { didYouMean } from '../../findings.js';
import { type Field, noteUnused, type Part, withOwn } from '../mapping.js';
import { expressionIn, type Inputs, outputNamedBy, type Render } from './expressions.js';
import { syntaxErrorIn } from './script.js';
import { transformRows } from './transform.js';

export const TASK = ['id', 'type', 'description', 'disabled', 'from'] as const;
const CSV_LAYOUT = ['header', 'fieldSeparator', 'textDelimiter', 'charset'] as const;
const CSV_ROWS = ['skipRows', 'skipEmptyRows', 'errorOnDifferentFieldCount'] as const;
const JAVA = /\b(?:Java\.\w+|runContext\.\w+)(?=\()/;

export const CSV_TO_ION = 'io.kestra.plugin.serdes.csv.CsvToIon';
export const TRANSFORMS: readonly string[] = [
  'io.kestra.plugin.scripts.nashorn.FileTransform',
  'io.kestra.plugin.graalvm.js.FileTransform',
];

export type Operators = Map<string, RecordOperator<unknown>>;

interface Rows {
  readonly source: Part;
  /** Names among the operators. */
  readonly steps: readonly Field[];
}

/** Stands for rows whose problem has been told. */
const UNKNOWN: Rows = { source: { type: 'values', values: [] }, steps: [] };

/** The outputs of a flow's tasks so far. */
export class Outputs {
  readonly #rows: Map<string, Rows> = new Map();
  readonly #unread: Map<string, Field> = new Map();

  constructor(
    private readonly render: Render,
    private readonly inputs: Inputs,
    private readonly operators: Operators,
  ) {}

  addCsv(entry: Field): void {
    const task = entry.members([...TASK, ...CSV_LAYOUT, ...CSV_ROWS, 'rxhub']);
    const setting = (name: keyof typeof task): Field => this.render(task[name], 'setting');
    if (!['"', undefined].includes(setting('textDelimiter').text())) {
      task.textDelimiter.refuse('rxhub reads only CSV whose quotes are ". Save the file with those.');
    }
    if (!setting('skipEmptyRows').flag(true)) noteUnused('empty rows are always skipped', task.skipEmptyRows);
    if (!setting('errorOnDifferentFieldCount').flag(true)) {
      noteUnused('a row with too few or too many cells is always an error', task.errorOnDifferentFieldCount);
    }
    const header = setting('header').flag(true);
    const skipped = setting('skipRows').integer(0) ?? 0;
    // Kestra takes the first line for the header, and skips rows below it.
    const skipLines = skipped === 0 ? undefined : header ? 0 : skipped;
    const csv = { header: task.header.as(header), delimiter: setting('fieldSeparator').optional(), skipLines };
    const steps: Field[] = [];
    if (!header) steps.push(this.#step('CsvToIon', task.id, asLists()));
    else if (skipped > 0) steps.push(this.#step('CsvToIon', task.id, skipRows(skipped)));
    const source = {
      ...fileAt(this.#csvPath(task.from)),
      encoding: 'csv',
      charset: setting('charset').optional(),
      csv,
    };
    this.#add(task.id, { source: withOwn(task.rxhub, source), steps: [...task.rxhub.get('steps').items(), ...steps] });
  }

  addTransform(entry: Field): void {
    const { id, from, script, concurrent } = entry.members([...TASK, 'script', 'concurrent']);
    noteUnused('rows are transformed in order', concurrent);
    const { source, steps } = this.read(from.required(), valuesIn);
    const code = soundCode(script) ?? '';
    const operator = transformRows({ task: String(id.value), code, inputs: this.inputs });
    this.#add(id, { source, steps: [...steps, this.#step('FileTransform', id, operator)] });
  }

  /** A task whose type is refused, so that reading its output is no further problem. */
  addRefused(entry: Field): void {
    this.#rows.set(String(entry.get('id').value), UNKNOWN);
  }

  /** `from` names an output or a file. Otherwise it has the rows, and `listed` gives them. */
  read(from: Field, listed: (from: Field) => Field[] | undefined): Rows {
    const id = outputNamedBy(from);
    if (id === undefined) {
      const rendered = this.render(from, 'data');
      const values = listed(rendered);
      return { source: values ? { type: 'values', values: from.as(values) } : fileAt(rendered), steps: [] };
    }
    this.#unread.delete(id);
    const rows = this.#rows.get(id);
    const hint = didYouMean(id, [...this.#rows.keys()]);
    return rows ?? from.refuse(`no CsvToIon or FileTransform task ${id} runs before this one.${hint}`) ?? UNKNOWN;
  }

  noteUnread(): void {
    for (const id of this.#unread.values()) id.note('no task reads the output of this one, so it does not run.');
  }

  #csvPath(from: Field): Field {
    if (outputNamedBy(from) === undefined) return this.render(from.required(), 'data');
    from.refuse('expected a CSV file, not the output of a task. Give its path as an input.');
    return from;
  }

  #add(id: Field, rows: Rows): void {
    const name = id.required().text();
    if (name === undefined) return;
    if (this.#rows.has(name)) id.refuse('is used twice. Give each a name of its own.');
    this.#rows.set(name, rows);
    this.#unread.set(name, id);
  }

  #step(type: string, id: Field, operator: RecordOperator<unknown>): Field {
    const name = `${type} "${id.value}"`;
    this.operators.set(name, operator);
    return id.as(name);
  }
}

/** Kestra renders a script as a template. Here no value may become code, so an expression is refused. */
function soundCode(script: Field): string | undefined {
  const code = script.required().text() ?? '';
  const expression = expressionIn(code);
  if (expression !== undefined) {
    const advice = 'Give the value as an input, and read it in the script as inputs.NAME, without braces or quotes.';
    return script.refuse(`${expression} is not evaluated in a script, where its text would become code. ${advice}`);
  }
  const [java] = JAVA.exec(code) ?? [];
  if (java) return script.refuse(`${java} needs Java, and rxhub runs the script in Node. Use plain JavaScript.`);
  const error = syntaxErrorIn(code);
  return error === undefined ? code : script.refuse(`is not JavaScript that Node can run: ${error}`);
}

/** A transform takes rows as JSON text too. */
function valuesIn(from: Field): Field[] | undefined {
  if (typeof from.value !== 'string') return from.items();
  if (!/^\s*(\[|\{(?!\{))/.test(from.value)) return undefined;
  try {
    return from.as(payloadOf(from.value).json()).items();
  } catch (error) {
    return from.refuse(messageOf(error)) ?? [];
  }
}

function fileAt(from: Field): Part {
  const path = from.text() ?? '';
  if (/^[a-z]+:\/\//i.test(path)) {
    from.refuse("rxhub reads no URI, and cannot reach Kestra's storage. Download the file, and give its path.");
  }
  return { type: 'file', path: from, encoding: encodingOf(path) };
}

/** Kestra stores rows as Ion. Undefined leaves it to the file's name. */
function encodingOf(path: string): string | undefined {
  if (/\.(json|jsonl|ndjson)(\.gz)?$/i.test(path)) return 'json-array';
  return /\.(csv|tsv)(\.gz)?$/i.test(path) ? undefined : 'ion';
}

/** With no header, Kestra gives each row as a list of its cells. */
function asLists(): RecordOperator<unknown> {
  return mapValue((row) => payloadOf(Object.values(Object(payloadOf(row).json()))));
}

function skipRows(count: number): RecordOperator<unknown> {
  return payloadStep('skipRows', (record) => (record.event.sequenceNumber < count ? record.drop('filtered') : record));
}
