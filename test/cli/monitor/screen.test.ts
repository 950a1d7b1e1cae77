import { expect, it, onTestFinished, vi } from 'vitest';
import { Screen } from '../../../src/cli/monitor/screen.js';

/** Stands a terminal that knows the few sequences in use in the place of stderr. */
function terminal() {
  const rows = [''];
  let row = 0;
  let column = 0;
  const { isTTY, write } = process.stderr;
  const obey = (text) => {
    for (const token of String(text)
      .replaceAll('\x1b', '§')
      .match(/§\[\??\d*[A-Za-z]|[^§]/g)) {
      if (token === '\n') [row, column] = [row + 1, 0];
      else if (token === '\r') column = 0;
      else if (/^§.*A$/.test(token)) row -= Number(token.slice(2, -1));
      else if (/^§.[JK]$/.test(token)) rows[row] = rows[row].slice(0, column);
      else if (token.length === 1) rows[row] = rows[row].slice(0, column) + token + rows[row].slice(++column);
      if (token === '§[J') rows.length = row + 1;
      rows[row] ??= '';
    }
    return true;
  };
  Object.assign(process.stderr, { isTTY: true, write: obey });
  vi.useFakeTimers();
  onTestFinished(() => {
    Object.assign(process.stderr, { isTTY, write });
    vi.useRealTimers();
  });
  return () => rows.join('|');
}

it('redraws in place, below whatever else is printed, and leaves only that', () => {
  const shown = terminal();
  let lines = ['a long heading', 'one', 'two'];
  const screen = new Screen(() => lines);
  lines = ['short', 'three'];
  vi.advanceTimersByTime(250);
  expect(shown()).toBe('short|three|');

  process.stderr.write('half a ');
  vi.advanceTimersByTime(250);
  process.stderr.write(Buffer.from('log line\n'));
  vi.advanceTimersByTime(250);
  expect(shown()).toBe('half a log line|short|three|');

  screen.close();
  vi.advanceTimersByTime(250);
  expect(shown()).toBe('half a log line|');
});
