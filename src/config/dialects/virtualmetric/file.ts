import type { Dialect } from '../../dialect.js';
import { SHARED_KEYS } from '../../schema.js';
import { isMap } from '../../values.js';
import { byName, type Field, mapping, type Part } from '../mapping.js';
import { DEVICE_ONLY, type Device, FIELD_NAMES, mapDevice, mapTarget } from './entries.js';

const FOREIGN = {
  routes:
    "rxhub does not run VirtualMetric's routes. Remove them, and every device feeds every target. To choose, give a " +
    'device "rxhub: {to: [TARGET]}", or a target "rxhub: {when: CONDITION}".',
  pipelines:
    "rxhub does not run VirtualMetric's processors. Remove this, and define each pipeline's name under a top-level " +
    'steps, or export a step of that name from a file listed under a top-level modules.',
};

/** A list of `eventhubs` devices and targets, one of them alone, or lists under `devices` and `targets`. */
export const virtualMetric: Dialect = {
  name: 'VirtualMetric',
  fieldNames: FIELD_NAMES,
  recognises: ({ data }) => (isMap(data) && ('devices' in data || 'targets' in data)) || [data].flat().some(isEntry),
  map: (file) => mapping(file, mapFile),
};

function isEntry(value: unknown): boolean {
  return isMap(value) && 'type' in value && ('properties' in value || 'name' in value);
}

function mapFile(root: Field): Part {
  const entries = entriesOf(root);
  const devices = running(entries.devices, 'device').map((entry) => mapDevice(entry, root));
  const targets = running(entries.targets, 'target').map((entry) => mapTarget(entry, root));
  if (entries.devices.length + entries.targets.length === 0) root.refuse('has no device and no target.');
  if (entries.targets.length === 0) {
    entries.devices[0]?.note('there is no target, so records are printed, and the saved position moves past them.');
  }
  const isDry = targets.length > 0 && targets.every((target) => target.isDry);
  return {
    // In a dry run nobody owns a partition, so each worker would read them all.
    ...(isDry ? {} : workersOf(devices)),
    logLevel: targets.find(({ debug }) => debug)?.debug?.as('debug'),
    sources: devices.length > 0 ? byName(devices) : { stdin: { type: 'stdin' } },
    sinks: targets.length > 0 ? byName(targets) : { stdout: { type: 'stdout' } },
  };
}

function entriesOf(root: Field): Record<'devices' | 'targets', Field[]> {
  if (isMap(root.value) && !isEntry(root.value)) {
    const { devices, targets } = root.members(['devices', 'targets', ...SHARED_KEYS], FOREIGN);
    return { devices: devices.items(), targets: targets.items() };
  }
  const entries = root.items();
  return { devices: entries.filter(isDevice), targets: entries.filter((entry) => !isDevice(entry)) };
}

/** A device has an id and a target has none. One that lacks its id must still not be sent to. */
function isDevice(entry: Field): boolean {
  return entry.get('id').isSet || DEVICE_ONLY.some((name) => entry.get('properties').get(name).isSet);
}

function running(entries: readonly Field[], kind: 'device' | 'target'): Field[] {
  const without = `Without a ${kind}, rxhub ${kind === 'device' ? 'reads standard input' : 'prints the records'}`;
  const on = entries.filter((entry) => entry.get('status').flag(true));
  for (const entry of entries.filter((other) => !on.includes(other))) {
    if (on.length > 0) entry.get('status').note(`is false, so this ${kind} does not run.`);
    else entry.get('status').refuse(`is false for every ${kind}. Turn one on, or remove them. ${without}.`);
  }
  return on.filter((entry) => {
    const type = entry.get('type').required('Write "type: eventhubs".').text();
    if (type === undefined || type.toLowerCase() === 'eventhubs') return type !== undefined;
    const advice = `Remove this ${kind}, or set its status to false. ${without}.`;
    return entry.get('type').refuse(`${type} is not Event Hubs. rxhub runs only type eventhubs. ${advice}`);
  });
}

/** Each worker of ours runs the whole file, so the device that asks for the most decides. */
function workersOf(devices: readonly Device[]): Part {
  const [most, ...others] = devices.toSorted((a, b) => Number(b.workers.value) - Number(a.workers.value));
  for (const { workers, reuse } of others) {
    if (workers.value === most?.workers.value && reuse.value === most?.reuse.value) continue;
    workers.note(`all devices of a file share its workers, which are as ${most?.name.text()} sets them.`);
  }
  return { workers: most?.workers, capWorkers: most?.reuse };
}
