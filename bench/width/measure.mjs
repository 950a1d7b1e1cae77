// Runs one case: both sides take turns on both inputs, and each round gives its own ratios.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect, isDeepStrictEqual } from 'node:util';
import { summarize } from '../statistics.mjs';
import { sideFor } from './sides.mjs';

const GROWTH = 10;
/** By CPU and not by turns, since a quick side needs more records before its code is compiled. */
const WARM_UP_US = 300_000;
const MAX_WARM_UPS = 12;

export async function measure(benchCase, options) {
  const { name, through, against, goal } = benchCase;
  const root = mkdtempSync(join(tmpdir(), 'rxhub-width-'));
  const removeRoot = () => rmSync(root, { recursive: true, force: true });
  const cleanUps = [removeRoot];
  process.on('exit', removeRoot);
  try {
    const figures = await compare(benchCase, options, root, (cleanUp) => cleanUps.unshift(cleanUp));
    return { name, through, against, goal, state: 'measured', ...figures };
  } catch (error) {
    return { name, through, against, goal, state: 'failed', reason: error.message };
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
    process.off('exit', removeRoot);
  }
}

async function compare(benchCase, { rounds, scale, seed, check, profile: profiles }, root, onEnd) {
  const { prepare = () => ({}), before, outputOf = (output) => output } = benchCase;
  const small = benchCase.size ? Math.ceil(benchCase.size * scale) : 1;
  const sizes = benchCase.size && !check ? { small, large: GROWTH * small } : { small };
  const largest = Object.keys(sizes).at(-1);

  const inputs = {};
  for (const [label, size] of Object.entries(sizes)) {
    inputs[label] = await prepare({ size, seed, folder: emptied(join(root, label)), onEnd });
  }

  const Side = sideFor(benchCase, !check);
  const sides = { ours: new Side(benchCase, 'ours', inputs), baseline: new Side(benchCase, 'baseline', inputs) };
  onEnd(() => Promise.all(Object.values(sides).map((side) => side.close())));
  await Promise.all(Object.values(sides).map((side) => side.ready));

  async function takeTurn(side, size, isChecked = false) {
    const turn = { side, folder: emptied(join(root, 'turn')), isChecked };
    await before?.(inputs[size], turn);
    const { cpuUs, output } = await sides[side].run(size, turn);
    return { cpuUs, output: isChecked ? await outputOf(output, inputs[size], turn) : undefined };
  }

  async function playRound(round, isChecked) {
    const cpuUs = { ours: {}, baseline: {} };
    for (const size of Object.keys(sizes)) {
      const outputs = {};
      for (const side of round % 2 ? ['baseline', 'ours'] : ['ours', 'baseline']) {
        ({ cpuUs: cpuUs[side][size], output: outputs[side] } = await takeTurn(side, size, isChecked));
      }
      if (isChecked) checkSame(outputs);
    }
    return cpuUs;
  }

  if (check) return playRound(0, true).then(() => ({ state: 'checked' }));

  // A warm side is checked as it warms up, since to keep its output costs CPU. A process writes its output in any case.
  if (Side.isWarm) {
    await playRound(0, true);
    for (const side of Object.keys(sides)) {
      for (let turns = 0, cpuUs = 0; turns < MAX_WARM_UPS && cpuUs < WARM_UP_US; turns++) {
        cpuUs += (await takeTurn(side, largest)).cpuUs;
      }
    }
  }
  const runs = [];
  for (let round = 0; round < rounds; round++) runs.push(await playRound(round, round === 0 && !Side.isWarm));

  const profile = profiles && join(profiles, `${benchCase.name.replace(/[^\w.-]+/g, '-')}.cpuprofile`);
  if (profile) await sides.ours.profile(profile, () => takeTurn('ours', largest));
  return { sizes, runs, ...figuresOf(runs, sizes, Side.isWarm), profile };
}

function emptied(folder) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  return folder;
}

function checkSame({ ours, baseline }) {
  if (baseline === undefined || baseline.length === 0) throw new Error('The baseline gave no output to compare.');
  if (isDeepStrictEqual(ours, baseline)) return;
  const texts = [ours, baseline].map((output) =>
    Buffer.isBuffer(output)
      ? output.toString()
      : inspect(output, { depth: null, maxArrayLength: null, maxStringLength: null }),
  );
  let at = 0;
  while (at < texts[0].length && texts[0][at] === texts[1][at]) at++;
  const [got, wanted] = texts.map((text) => JSON.stringify(text.slice(Math.max(0, at - 60), at + 60)));
  throw new Error(`The outputs differ at character ${at}.\n    ours:     ${got}\n    baseline: ${wanted}`);
}

function figuresOf(runs, sizes, isWarm) {
  const over = (figure) => summarize(runs.map(figure));
  const whole = over(({ ours, baseline }) => baseline.small / ours.small);
  const wholeMs = { ours: over(({ ours }) => ours.small / 1000), baseline: over((run) => run.baseline.small / 1000) };
  if (!sizes.large) return { whole, wholeMs };
  // The difference between the sizes leaves out the start of a process. At a tiny scale noise can make it negative.
  const perRecord = ({ small, large }) =>
    isWarm ? large / sizes.large : Math.max(1, large - small) / (sizes.large - sizes.small);
  return {
    whole,
    wholeMs,
    steady: over(({ ours, baseline }) => perRecord(baseline) / perRecord(ours)),
    steadyUs: { ours: over(({ ours }) => perRecord(ours)), baseline: over(({ baseline }) => perRecord(baseline)) },
    growth: over(({ ours }) => ours.large / ours.small),
  };
}
