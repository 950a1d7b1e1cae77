import { expect, it } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { rxhub } from '../helpers/process.js';

it('--help lists every command', async () => {
  const { code, stdout } = await rxhub(['--help']);
  expect(code).toBe(0);
  expect(
    stdout
      .split('Commands:')[1]
      .match(/^ {2}\w+/gm)
      .map((name) => name.trim()),
  ).toEqual('demo hub split run check send tail lag checkpoints state bench replay help'.split(' '));
});

it("--version prints the package's", async () => {
  expect(await rxhub(['--version'])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
});

it('a mistyped command is a usage error, with a suggestion', async () => {
  expect(await rxhub(['tial'])).toMatchObject({ code: 2, stderr: expect.stringContaining('Did you mean tail?') });
});

it("help gives a command's own flags", async () => {
  expect(await rxhub(['help', 'split'])).toEqual(await rxhub(['split', '--help']));
  expect((await rxhub(['help', 'split'])).stdout).toMatch(/Split and repair .* --rules /s);
});
