import type { Dialect } from '../../dialect.js';
import { SHARED_KEYS } from '../../schema/config.js';
import { type Field, isMap } from '../field.js';
import { byName, mapping, type Part } from '../mapping.js';
import { createRenderer, type Inputs, secretsIn } from './expressions.js';
import { FIELD_NAMES, mapProduce } from './produce.js';

const PRODUCE = 'io.kestra.plugin.azure.eventhubs.Produce';
const FLOW = ['id', 'namespace', 'description', 'labels', 'inputs', 'tasks', ...SHARED_KEYS] as const;

const FOREIGN = {
  triggers: "rxhub does not run Kestra's triggers. Remove them, and start rxhub run from your scheduler.",
  variables: "rxhub does not read Kestra's variables. Write each as an input with defaults.",
  pluginDefaults: "rxhub does not read Kestra's plugin defaults. Write their values in each task.",
  errors: "rxhub does not run Kestra's error tasks. Remove them: a failure gives exit code 1.",
  outputs: "rxhub does not make a flow's outputs. Remove them: each task's outputs are printed as JSON.",
};

/** A flow of `Produce` tasks, a list of them, or one alone. */
export const kestra: Dialect = {
  name: 'Kestra',
  fieldNames: FIELD_NAMES,
  runsInTurn: true,
  recognises: ({ data }) => isFlow(data) || [data].flat().some(isTask),
  map: (file, inputs) => mapping(file, (root) => mapFlow(root, inputs)),
  secretVariables: ({ data }) => secretsIn(data),
};

function isFlow(data: unknown): boolean {
  return isMap(data) && 'tasks' in data;
}

function isTask(value: unknown): boolean {
  return isMap(value) && String(value.type).startsWith('io.kestra.');
}

function mapFlow(root: Field, inputs: Inputs): Part {
  const flow = (isFlow(root.value) ? root : root.as({})).members(FLOW, FOREIGN);
  const list = isFlow(root.value) ? flow.tasks : root;
  const render = createRenderer(flow.inputs, inputs, flow.secrets.isSet);
  const all = list.items();
  const enabled = all.filter(isEnabled);
  if (enabled.length === 0) list.refuse('has no task to run.');
  const tasks = enabled.filter(isProduce).map((task) => mapProduce(task, render));
  return {
    description: flow.description.optional(),
    tags: { ...labelsOf(flow.labels), 'flow.namespace': flow.namespace.optional(), 'flow.id': flow.id.optional() },
    sources: Object.fromEntries(tasks.map(({ name, source }) => [name.value, source])),
    sinks: byName(tasks),
  };
}

function isEnabled(task: Field): boolean {
  const isDisabled = task.get('disabled').flag(false);
  if (isDisabled) task.get('disabled').note('is true, so this task does not run.');
  return !isDisabled;
}

function isProduce(task: Field): boolean {
  const field = task.get('type');
  const type = field.required(`Write "type: ${PRODUCE}".`).text();
  if (type === undefined || type === PRODUCE) return type === PRODUCE;
  const advice = type.includes('.azure.eventhubs.')
    ? 'To read a hub, run "rxhub tail --event-hub HUB --format json", or write a source of type eventHubs.'
    : 'Remove it, and let from name a file of rows that each have a body. To send columns of a CSV file, run ' +
      '"rxhub send FILE --event-hub HUB --fields A,B --content-type TYPE --property NAME=VALUE".';
  field.refuse(`rxhub does not run ${type}, only ${PRODUCE}. ${advice}`);
  return false;
}

/** Kestra takes a map, or a list of keys and values. */
function labelsOf(labels: Field): Part {
  if (!Array.isArray(labels.value)) return Object.fromEntries(labels.entries());
  const pairs = labels.items().map((label) => label.members(['key', 'value']));
  return Object.fromEntries(pairs.map(({ key, value }) => [key.required().text(), value]));
}
