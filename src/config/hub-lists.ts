// A source with a list of hubs becomes a source for each, so nothing that reads a loaded config knows of lists.
// Checkpoints and state are filed by hub, and dead letters under the list's own name: changing a list moves none.
import { type Blueprint, withDefaults } from './assembly/site.js';
import { stepsIn } from './assembly/stateful.js';
import type { HubSourceConfig, SourceConfig, WrittenSource } from './schema.js';

type Entry = readonly [name: string, source: SourceConfig];

/** `eventHub: [a, b]` of the source `logs` gives `logs/a` and `logs/b`. The blueprint's own sources are not read. */
export function expandHubLists(
  written: Readonly<Record<string, WrittenSource>>,
  blueprint: Blueprint,
): Record<string, SourceConfig> {
  const entries = Object.entries(written).flatMap(([name, source]): Entry[] => {
    if (source.type !== 'eventHubs' || !Array.isArray(source.eventHub)) return [[name, source as SourceConfig]];
    const { eventHub: hubs, ...settings } = source;
    if (hubs.length === 1) return [[name, { ...settings, eventHub: hubs[0] }]];
    return areDistinct(name, hubs, Object.keys(written), blueprint) ? expand(name, hubs, settings, blueprint) : [];
  });
  return Object.fromEntries(entries);
}

function expand(name: string, hubs: readonly string[], settings: HubSourceConfig, blueprint: Blueprint): Entry[] {
  const { config, findings } = blueprint;
  const path = ['sources', name];
  for (const [, { window, distinct }] of stepsIn(settings.steps, [], config)) {
    const step = window ?? distinct;
    if (!step) continue;
    const outcome = window ? 'a key that is in two hubs gets two results' : 'a repeat in another hub passes';
    const cure = 'To take them together, relay them to one hub and read that.';
    findings.note([...path, 'eventHub'], `${step.name} keeps state for each hub apart, so ${outcome}. ${cure}`);
  }
  const { deadLetter } = withDefaults(name, settings, blueprint);
  const budget = settings.maxBufferBytes && { maxBufferBytes: Math.ceil(settings.maxBufferBytes / hubs.length) };
  return hubs.map((eventHub, index) => {
    const ownName = nameOf(name, eventHub);
    findings.derive(['sources', ownName, 'eventHub'], [...path, 'eventHub', index]);
    findings.derive(['sources', ownName], path);
    return [ownName, { ...settings, ...budget, eventHub, deadLetter }];
  });
}

function areDistinct(
  name: string,
  hubs: readonly string[],
  taken: readonly string[],
  { findings }: Blueprint,
): boolean {
  const problems = hubs.map((hub, index) => {
    // The service ignores the case of a hub's name.
    const isRepeat = hubs.findIndex((other) => other.toLowerCase() === hub.toLowerCase()) < index;
    if (isRepeat) return 'is in the list already. Name each hub once.';
    return taken.includes(nameOf(name, hub)) && `would be the source ${nameOf(name, hub)}, and another has that name.`;
  });
  for (const [index, problem] of problems.entries()) {
    if (problem) findings.add(['sources', name, 'eventHub', index], problem);
  }
  return !problems.some(Boolean);
}

function nameOf(source: string, hub: string): string {
  return `${source}/${hub}`;
}
