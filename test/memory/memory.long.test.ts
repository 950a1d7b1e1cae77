import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { startNode, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { CASES } from './cases.mjs';

const script = (name) => fileURLToPath(new URL(name, import.meta.url));

describe('memory stays under 150 MB plus twice the budget, with', () => {
  it.for(Object.keys(CASES))('%s', async (name, { annotate }) => {
    const { budgetMb = 128, stateMb = 0, hubs = 1, delivered } = CASES[name];
    const hub = startNode([script('hub.mjs'), name]);
    await until(() => hub.stdout.endsWith('\n') || hub.stderr, 300_000);
    expect(hub.stderr).toBe('');

    const pipeline = startNode([script('pipeline.mjs'), name, budgetMb, temporaryFolder(), ...JSON.parse(hub.stdout)]);
    pipeline.child.stdout.on('data', (text) => text.includes('stalled') && hub.child.stdin.write('\n'));
    const { code, stdout, stderr } = await pipeline.ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });

    const { peakMb, counts } = JSON.parse(stdout.trim().split('\n').at(-1));
    await annotate(`peak ${peakMb} MB, with a budget of ${budgetMb} MB`);
    expect(counts).toMatchObject(Array(hubs).fill({ delivered, rejected: 0, inFlight: 0 }));
    expect(peakMb).toBeLessThan(150 + 2 * budgetMb + 2 * stateMb);
  });
});
