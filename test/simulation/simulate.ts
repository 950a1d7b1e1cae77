import { Random } from '../helpers/random.mjs';

const TRACE_LINES = Number(process.env.TRACE_LINES ?? 30);

export const seedsUpTo = (last) => Array.from({ length: last }, (_, index) => index + 1);

/** Runs one storm and its aftermath. Throws if a promise is broken; the same seed then breaks it in the same way. */
export async function simulate(World, seed) {
  const world = new World(new Random(seed));
  try {
    await world.run();
    return { struck: world.weather.struck, repeats: world.checker.repeats, steps: world.steps, log: world.log };
  } catch (error) {
    world.abandon();
    const again = `SEED=${seed} npx vitest run --project quick ${World.tests}`;
    const lines = [`Seed ${seed}, at ${world.clock.elapsedMs} ms: ${error.message}`, `Run it again with: ${again}`];
    throw new Error([...lines, ...world.log.slice(-TRACE_LINES)].join('\n'), { cause: error });
  }
}

/** Stops at the first seed that breaks a promise. */
export async function search(World, seedCount) {
  for (const seed of seedsUpTo(seedCount)) await simulate(World, seed);
}

/** Runs every seed. Gives the failures, the first of them in full, how many runs met each fault, and what none met. */
export async function survey(World, seedCount) {
  const failures = [];
  const runsThatMet = {};
  for (const seed of seedsUpTo(seedCount)) {
    try {
      for (const name of Object.keys((await simulate(World, seed)).struck))
        runsThatMet[name] = (runsThatMet[name] ?? 0) + 1;
    } catch (error) {
      failures.push(failures.length === 0 ? error.message : error.message.split('\n')[0]);
    }
  }
  const possible = [...Object.keys(World.faults), ...Object.keys(World.upsets), ...World.happenings];
  return { failures, runsThatMet, unmet: possible.filter((name) => !runsThatMet[name]) };
}
