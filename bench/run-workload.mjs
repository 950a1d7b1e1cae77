import { Contender } from './contender.mjs';
import { EditsContender } from './edits-contender.mjs';
import { StateContender } from './state-contender.mjs';

/** Resolves to a result for each row. With hubs of the user's own, only as many rows as there are pairs run at a time. */
export async function runWorkload(stage, workload, options, onProgress) {
  const Row = { state: StateContender, edits: EditsContender }[workload.measure] ?? Contender;
  const contenders = workload.rows.map((row) => new Row(stage, options, workload, row));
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
  const inTurn = async (contenders, stage, step) => {
    for (const contender of contenders) {
      onProgress(`${workload.name}, ${stage}: ${contender.result.title}`);
      await contender.attempt(step);
    }
  };
  await inTurn(heat, 'start', (contender) => contender.start(options.hubs?.[heat.indexOf(contender)]));
  await inTurn(heat, 'warm-up', (contender) => contender.warmUp());

  if (workload.measure === 'idle') {
    onProgress(`${workload.name}: watching`);
    await Promise.all(heat.map((contender) => contender.attempt(() => contender.idle())));
  } else {
    const rounds = options.rounds ?? workload.rounds ?? options.defaultRounds;
    const { laps = 1 } = workload;
    for (let lap = 0; lap < rounds * laps; lap++) {
      const round = Math.floor(lap / laps);
      // Each lap starts one further on, so that nobody always runs first.
      const order = heat.map((_, place) => heat[(place + lap) % heat.length]);
      await inTurn(order, `round ${round + 1} of ${rounds}`, (contender) => contender[workload.measure](round));
    }
  }
  await inTurn(heat, 'end', (contender) => contender.conclude());
}
