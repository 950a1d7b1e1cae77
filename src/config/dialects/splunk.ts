import { isScalar, LineCounter, parseDocument } from 'yaml';
import type { Dialect } from '../dialect.js';
import { didYouMean } from '../findings.js';
import { SHARED_KEYS } from '../schema.js';
import { isMap } from '../values.js';
import { alike, type Field, mapping, type Part, withOwn } from './mapping.js';

const ARGUMENTS = ['connection_id', 'event_hub_name', 'consumer_group_name', 'starting_position'] as const;
const FORM = 'from event_hubs("CONNECTION", "HUB", "GROUP", "LATEST")';
const UNNAMED_LAST = 'has no name, but follows an argument that has one. Put unnamed ones first.';

type Arguments = Record<(typeof ARGUMENTS)[number], Field>;
/** The field for a token, under a name that a message can give. */
type Locate = (token: Token, name: string) => Field;

/** SPL2 text, alone or under `spl` in a YAML file that also has its `connections`. */
export const splunk: Dialect = {
  name: 'Splunk',
  fieldNames: {
    ...alike('namedKey', 'sasToken', 'servicePrincipal', 'managedIdentity.clientId'),
    connectionString: "connection_id's connection string",
    eventHub: 'event_hub_name',
    consumerGroup: 'consumer_group_name',
    startPosition: 'starting_position',
  },
  finalCodes: ['consumer-group-not-found'],
  recognises: ({ text, data }) => isWrapped(data) || isCall(statementsOf(text)[0]?.[0]),
  map: (file) =>
    isWrapped(file.data)
      ? mapping(file, (root) => mapFile(root, linesAboveSpl(file.text)))
      : mapping({ data: { spl: file.text }, locate: () => ({}) }, (root) => mapFile(root, 0)),
};

function linesAboveSpl(yaml: string): number {
  const lineCounter = new LineCounter();
  const spl = parseDocument(yaml, { lineCounter }).get('spl', true);
  if (!isScalar(spl)) return 0;
  const { line } = lineCounter.linePos(spl.range?.[0] ?? 0);
  return spl.type?.startsWith('BLOCK') ? line : line - 1;
}

function isWrapped(data: unknown): boolean {
  return isMap(data) && 'spl' in data;
}

function isCall(stage: Stage | undefined): boolean {
  return stage?.[0].text.toLowerCase() === 'from' && isSign(stage[2], '(');
}

function mapFile(root: Field, linesAbove: number): Part {
  const { spl, connections, rxhub } = root.members(['spl', 'connections', 'rxhub', ...SHARED_KEYS]);
  const locate: Locate = (token, name) => spl.as(token.text, { line: linesAbove + token.line, field: name });
  const statements = statementsOf(spl.text() ?? '').filter((stages) => stages.length > 0);
  if (statements.length === 0) spl.refuse(`expected ${FORM}.`);
  const sources = statements.flatMap(([first, ...rest]) => {
    const call = first && argumentsOf(first, locate);
    for (const stage of rest) refuseFunction(stage, locate);
    return call ? [{ hub: call.event_hub_name, source: sourceOf(call, connections) }] : [];
  });
  const hubs = sources.map(({ hub }) => hub.value);
  const named = sources.map(({ hub, source }, index) => [
    hubs.indexOf(hub.value) === index ? hub.value : `${hub.value}-${index + 1}`,
    hub.as(withOwn(rxhub, source, [hub.as({ envelope: 'splunk' })])),
  ]);
  return { sources: Object.fromEntries(named), sinks: { stdout: { type: 'stdout' } } };
}

function refuseFunction([first, second]: Stage, locate: Locate): void {
  const name = first.text.toLowerCase() === 'into' && second ? `into ${second.text}` : first.text;
  locate(first, name).refuse(
    'rxhub runs only from event_hubs(…). End the statement there, and the records are printed. For steps and sinks, ' +
      'then save what "rxhub check --print" shows, and add them to it.',
  );
}

function argumentsOf(stage: Stage, locate: Locate): Arguments | undefined {
  const [from, name = from] = stage;
  const call = locate(name, name.text);
  if (!isCall(stage) || name.text.toLowerCase() !== 'event_hubs') {
    return call.refuse(`rxhub reads only Event Hubs. Begin with ${FORM}.`);
  }
  if (!isSign(stage.at(-1), ')')) return call.refuse('expected ")" and then ";" or "|" after the arguments.');
  const given = new Map<string, Field>();
  let hasNamed = false;
  const written = splitAt(stage.slice(3, -1), ',');
  for (const [index, tokens] of written.entries()) {
    const isNamed = isSign(tokens[1], ':') || isSign(tokens[1], '=');
    const key = isNamed ? tokens[0].text : (ARGUMENTS[index] ?? `argument ${index + 1}`);
    const [value, ...extra] = tokens.slice(isNamed ? 2 : 0);
    const field = locate(value ?? tokens[0], key);
    hasNamed ||= isNamed;
    if (!isNamed && hasNamed) field.refuse(UNNAMED_LAST);
    else if (!ARGUMENTS.some((known) => known === key)) field.refuse(unknownArgument(key));
    else if (given.has(key)) field.refuse('is given twice.');
    else if (!value || value.kind === 'sign' || extra.length > 0) field.refuse('expected one value in double quotes.');
    else given.set(key, field);
  }
  if (given.size < written.length) return undefined;
  const all = ARGUMENTS.map((key) => [key, (given.get(key) ?? locate(name, key).as(undefined)).required()]);
  return Object.fromEntries(all) as Arguments;
}

function unknownArgument(name: string): string {
  return `is not an argument of event_hubs.${didYouMean(name, ARGUMENTS, `It takes ${ARGUMENTS.join(', ')}.`)}`;
}

function sourceOf(call: Arguments, connections: Field): Part {
  const { starting_position: position } = call;
  return {
    type: 'eventHubs',
    ...connectionOf(call.connection_id, connections),
    eventHub: call.event_hub_name,
    consumerGroup: call.consumer_group_name,
    startPosition: position.as(position.choice({ LATEST: 'latest', EARLIEST: 'earliest' })),
  };
}

/** Splunk keeps connections outside the pipeline. Here they are under `connections`, or else in the environment. */
function connectionOf(id: Field, connections: Field): Part {
  const name = id.text() ?? '';
  if (name.includes('=')) {
    return { connectionString: id.as(id.refuse("takes a connection's id, not its connection string.")) };
  }
  if (!connections.isSet) {
    return { connectionString: id.as(`$env{RXHUB_CONNECTION_${name.toUpperCase().replace(/\W/g, '_')}}`) };
  }
  const connection = connections.get(name);
  if (isMap(connection.value)) return Object.fromEntries(connection.entries());
  if (!connection.isSet && id.isSet) {
    const names = connections.entries().map(([known]) => known);
    id.refuse(`${name} is not under connections, which has ${names.join(', ')}.`);
  }
  return { connectionString: connection };
}

// As much of SPL2 as it takes to read `from event_hubs(…)`, and to name whatever else a statement holds.

interface Token {
  readonly kind: 'string' | 'word' | 'sign';
  /** For a string, without its quotes and escapes. */
  readonly text: string;
  readonly line: number;
}

/** What stands between two bars: at least one token. */
type Stage = readonly [Token, ...Token[]];

const TOKEN = /\s+|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|"((?:[^"\\\n]|\\.)*)"|([\w$.-]+)|\S/gy;

/** Each statement's stages. An assignment's `$name =` is left out. */
function statementsOf(text: string): Stage[][] {
  return splitAt(tokensOf(text), ';').map((statement) => {
    const isAssignment = statement[0].text.startsWith('$') && isSign(statement[1], '=');
    return splitAt(statement.slice(isAssignment ? 2 : 0), '|');
  });
}

/** Empty parts are left out. */
function splitAt(tokens: readonly Token[], sign: string): Stage[] {
  const parts: Token[][] = [[]];
  for (const token of tokens) {
    if (isSign(token, sign)) parts.push([]);
    else parts.at(-1)?.push(token);
  }
  return parts.filter((part): part is [Token, ...Token[]] => part.length > 0);
}

function isSign(token: Token | undefined, sign: string): boolean {
  return token?.kind === 'sign' && token.text === sign;
}

function tokensOf(text: string): Token[] {
  const tokens: Token[] = [];
  let line = 1;
  for (const [match, string, word] of text.matchAll(TOKEN)) {
    if (string !== undefined) tokens.push({ kind: 'string', text: string.replace(/\\(.)/g, '$1'), line });
    else if (word !== undefined) tokens.push({ kind: 'word', text: word, line });
    else if (!/^(\s|\/[/*])/.test(match)) tokens.push({ kind: 'sign', text: match, line });
    line += match.split('\n').length - 1;
  }
  return tokens;
}
