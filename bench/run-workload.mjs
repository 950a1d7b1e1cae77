import { ColdContender } from './contenders/cold.mjs';
import { IdleContender, LatencyContender, PacedContender } from './contenders/paced.mjs';
import { StateContender } from './contenders/state.mjs';
import { Contender } from './contenders/steady.mjs';

/** Relays that use little of a core are measured `together`, and the others take turns. */
const MEASURES = {
  steady: { Row: Contender },
  cold: { Row: ColdContender },
  paced: { Row: PacedContender, together: true },
  latency: { Row: LatencyContender },
  idle: { Row: IdleContender, together: true, maxRounds: 1 },
  state: { Row: StateContender, maxRounds: 2 },
};

/** Resolves to a result for each row. With hubs of the user's own, only as many rows as there are pairs run at a time. */
export async function runWorkload(stage, workload, options, onProgress) {
  const contenders = workload.rows.map((row) => new MEASURES[workload.measure].Row(stage, options, workload, row));
  const width = options.hubs?.length ?? contenders.length;
  for (let at = 0; at < contenders.length; at += width) {
    const heat = contenders.slice(at, at + width);
    try {
      await runHeat(heat, workload, options, onProgress);
    } finally {
      await Promise.all(heat.map((contender) => contender.close()));
    }
  }
  return contenders.map(({ result }) => result);
}

async function runHeat(heat, workload, options, onProgress) {
  // A relay is frozen while it waits, so that it neither takes CPU from another nor spends any unmeasured.
  const inTurn = async (contenders, stage, step) => {
    for (const contender of contenders) {
      onProgress(`${workload.name}, ${stage}: ${contender.result.title}`);
      contender.relay?.thaw();
      await contender.attempt(step);
      contender.relay?.freeze();
    }
  };
  const atOnce = (contenders, stage, step) => {
    onProgress(`${workload.name}, ${stage}`);
    for (const { relay } of contenders) relay?.thaw();
    return Promise.all(contenders.map((contender) => contender.attempt(step)));
  };
  const { together, maxRounds = Number.POSITIVE_INFINITY } = MEASURES[workload.measure];
  const rounds = Math.min(maxRounds, options.rounds ?? options.defaultRounds);
  const each = together ? atOnce : inTurn;

  await inTurn(heat, 'start', (contender) => contender.prepare(options.hubs?.[heat.indexOf(contender)]));
  // A run at a time, so that nobody waits long. Those that need fewer join later.
  for (let left = Math.max(...heat.map(({ warmUps }) => warmUps)); left > 0; left--) {
    const due = heat.filter(({ warmUps }) => warmUps >= left);
    await each(due, 'warm-up', (contender) => contender.warmUp());
  }
  await each(heat, 'warm-up', (contender) => contender.startProfile());
  for (let round = 0; round < rounds; round++) {
    // Each round starts one further on, so that nobody always runs first.
    const order = heat.map((_, place) => heat[(place + round) % heat.length]);
    await each(order, `round ${round + 1} of ${rounds}`, async (contender) => {
      contender.result.runs.push(await contender.measure(round));
    });
  }
  await atOnce(heat, 'end', (contender) => contender.conclude());
}
