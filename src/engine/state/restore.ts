// Loads stored state into a pipeline, or refuses it because the two do not fit.
import { RxhubError } from '../../support/errors.js';
import { describePosition } from '../reading/cursor.js';
import type { Checkpoint } from '../reading/transport.js';
import type { States } from './states.js';
import { type StateScope, type StateStore, type StoredState, type StoredStep, WHOLE_HUB } from './store.js';
import type { StatefulStep, StepState, Timeline } from './timeline.js';

/** @param what A step's name, or all. */
function toStartEmpty(what: string = '--all'): string {
  return `to start empty, run "rxhub state delete FILE ${what}".`;
}

export async function requireScope(scope: StateScope, store: StateStore, source: string): Promise<void> {
  // Each partition asks, so none may look at all the others.
  const fits =
    scope === 'hub'
      ? (await store.units()).every((unit) => unit === WHOLE_HUB)
      : (await store.read(WHOLE_HUB)).header === undefined;
  if (fits) return;
  const stored = scope === 'hub' ? 'partition' : 'hub';
  const problem = `The state of ${source} was stored with stateScope '${stored}', and cannot be used with '${scope}'.`;
  const cure = `Set stateScope back, or use a new consumer group; or, ${toStartEmpty()}`;
  throw new RxhubError('state-scope-changed', problem, { setting: 'stateScope', cure });
}

export function requireProtocol(protocol: string | undefined, { header, place }: StoredState): void {
  if (!header?.protocol || header.protocol === protocol) return;
  const problem = `The state in ${place} was read over ${header.protocol}, and its positions mean nothing over ${protocol}.`;
  const cure = `Set protocol back, or use a new consumer group; or, ${toStartEmpty()}`;
  throw new RxhubError('state-protocol-changed', problem, { setting: 'protocol', cure });
}

/** @param checkpoints By partition. They were read before the state was, so those that we wrote cannot be ahead of it. */
export async function restore(
  states: States,
  timeline: Timeline,
  stored: StoredState,
  checkpoints: ReadonlyMap<string, Checkpoint | undefined>,
): Promise<void> {
  const { header, place } = stored;
  requireNoneAhead(stored, checkpoints);
  const byName = new Map<string, StepState>();
  for (const step of header?.steps ?? []) {
    const level = states.steps.findIndex(({ definition }) => definition.name === step.name);
    requireFit(states.steps[level], step, place);
    const state = timeline.states[level] as StepState;
    state.restore(step);
    byName.set(step.name, state);
  }
  const hasRead = [...checkpoints.values(), ...(header?.positions ?? [])].some((at) => at && at.offset !== '-1');
  for (const { definition } of states.steps)
    if (!byName.has(definition.name)) states.announceNew(definition.name, hasRead);
  timeline.clock = header?.clock ?? timeline.clock;
  // On a quiet hub, nothing else would correct a wall clock that is slow.
  states.hubTime.saw(timeline.clock);
  for await (const actors of stored.actors()) {
    if (timeline.ending) return;
    for (const actor of actors) byName.get(actor.step)?.load(actor);
    states.check();
    await new Promise<void>((resume) => timeline.run.clock.nextTurn(resume));
  }
}

function requireNoneAhead(
  { header, place }: StoredState,
  checkpoints: ReadonlyMap<string, Checkpoint | undefined>,
): void {
  if (!header) return;
  const positions = new Map(header.positions.map((position) => [position.partitionId, position]));
  for (const [partitionId, checkpoint] of checkpoints) {
    const position = positions.get(partitionId);
    if (!checkpoint || (checkpoint.sequenceNumber ?? -1) <= (position?.furthest ?? -1)) continue;
    const problem =
      `The checkpoint of partition ${partitionId} is at ${describePosition(checkpoint)}, but the state in ${place} ` +
      `${position ? `ends at ${describePosition(position)}` : 'has none of its events'}. ` +
      'Another processor has moved it, or this pipeline has run without its stateful steps.';
    const cure = `To go on from the state, and deliver the events since then again, delete the group's checkpoints; to read from elsewhere, use rxhub checkpoints with --drop-state; ${toStartEmpty()}`;
    throw new RxhubError('state-behind-checkpoint', problem, { setting: 'checkpoints', cure });
  }
}

function requireFit(step: StatefulStep | undefined, stored: StoredStep, place: string): void {
  const refusal = (code: string, problem: string, cure: string): RxhubError =>
    new RxhubError(code, `The state of "${stored.name}" in ${place} ${problem}.`, {
      cure: `${cure}; or, ${toStartEmpty(stored.name)}`,
    });
  if (!step)
    throw refusal('state-step-missing', 'belongs to no step of this pipeline', 'Put the step back, by that name');
  const { kind, shape, version } = step.definition;
  const [was, is] = [describeShape(stored.kind, stored.shape), describeShape(kind, shape)];
  if (was !== is)
    throw refusal('state-shape-changed', `is that of ${was}, and the step is now ${is}`, 'Change it back');
  const versions = `has version ${stored.version}, and the step has ${version}`;
  if (stored.version > version) throw refusal('state-too-new', versions, 'Run the newer code');
  if (stored.version < version && !step.canMigrate)
    throw refusal('state-not-migrated', versions, 'Give the step migrate');
}

function describeShape(kind: string, shape: StoredStep['shape']): string {
  const settings = Object.entries(shape).map(([name, value]) => `${name}: ${value}`);
  return `${kind}(${settings.sort().join(', ')})`;
}
