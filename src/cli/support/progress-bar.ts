const WIDTH = 24;
const REDRAW_MS = 100;

let drawnAt = Number.NEGATIVE_INFINITY;

/** Draws on the last line of stderr, if that is a terminal. With no `fraction`, from 0 to 1, the end is not known. */
export function drawProgress(fraction: number | undefined, label: string): void {
  if (!process.stderr.isTTY || performance.now() - drawnAt < REDRAW_MS) return;
  const bar = (done: number): string => `[${'='.repeat(done * WIDTH).padEnd(WIDTH)}] ${Math.floor(done * 100)}% `;
  eraseProgress();
  process.stderr.write(fraction === undefined ? label : bar(Math.min(fraction, 1)) + label);
  drawnAt = performance.now();
}

/** Frees the line for a message. */
export function eraseProgress(): void {
  if (drawnAt === Number.NEGATIVE_INFINITY) return;
  process.stderr.cursorTo(0);
  process.stderr.clearLine(0);
  drawnAt = Number.NEGATIVE_INFINITY;
}
