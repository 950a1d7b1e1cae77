import type { StoredState, StoredStep } from '../../engine/state/store.js';
import { byteSize, clip, columns, exact } from '../support/format.js';
import { say } from '../support/terminal.js';
import type { SourceStore } from './find.js';
import { isoTime, NOTHING_STORED, print, readUnit } from './reading.js';

interface StepSummary extends Pick<StoredStep, 'name' | 'kind' | 'version' | 'shape'> {
  keys: number;
  /** Of its keys and their encoded states. */
  bytes: number;
  timers: number;
}

/** A line of `--json`. */
interface UnitSummary {
  readonly source: string;
  readonly unit: string;
  readonly place: string;
  readonly clock: string | null;
  readonly positions: readonly { readonly partitionId: string; readonly sequenceNumber: number | null }[];
  readonly steps: readonly StepSummary[];
}

const MAX_NAME_WIDTH = 60;

export async function listState(stores: readonly SourceStore[], isJson: boolean): Promise<void> {
  let isEmpty = true;
  for (const { source, journal, units } of stores) {
    for (const unit of units) {
      const summary = await readUnit(journal, unit, (state) => summarize(source, unit, state));
      if (!summary) continue;
      const lines = isJson ? [JSON.stringify(summary)] : [...(isEmpty ? [] : ['']), ...describe(summary)];
      if (!(await print(lines))) return;
      isEmpty = false;
    }
  }
  if (isEmpty) say(NOTHING_STORED);
}

async function summarize(source: string, unit: string, state: StoredState): Promise<UnitSummary | undefined> {
  const { header, place } = state;
  if (!header) return undefined;
  const steps = header.steps.map(
    ({ name, kind, version, shape }): StepSummary => ({ name, kind, version, shape, keys: 0, bytes: 0, timers: 0 }),
  );
  const byName = new Map(steps.map((step) => [step.name, step]));
  for await (const actors of state.actors()) {
    for (const actor of actors) {
      const step = byName.get(actor.step);
      if (!step) continue;
      step.keys++;
      step.bytes += Buffer.byteLength(actor.key) + Buffer.byteLength(actor.state ?? '');
      step.timers += actor.timers.length;
    }
  }
  const clock = header.clock === undefined ? null : isoTime(header.clock);
  const positions = header.positions.map(({ partitionId, sequenceNumber = null }) => ({ partitionId, sequenceNumber }));
  return { source, unit, place, clock, positions, steps };
}

function describe({ source, unit, place, clock, positions, steps }: UnitSummary): string[] {
  const at = positions.map(({ partitionId, sequenceNumber }) => `${partitionId}:${sequenceNumber ?? '-'}`);
  const rows = steps.map(({ name, kind, keys, bytes, timers }) => [
    clip(name, MAX_NAME_WIDTH),
    kind,
    exact(keys),
    byteSize(bytes),
    exact(timers),
  ]);
  return [
    `source ${source}, unit ${unit}, in ${place}`,
    `clock ${clock ?? '-'}, positions ${at.join(' ') || '-'}`,
    ...columns([['step', 'kind', 'keys', 'bytes', 'timers'], ...rows]),
  ];
}
