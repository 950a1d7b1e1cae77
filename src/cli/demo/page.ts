import { clip, type Paint, paintFor } from '../support/paint.js';
import type { Arrival } from './read-back.js';

const INDENT = '  ';
const SHOWN_RECORDS = 3;

/** The demo's story, on stdout. */
export class Page {
  readonly paint: Paint = paintFor(process.stdout);
  /** What is left of a line after the indent. */
  readonly width: number = (process.stdout.columns || 80) - INDENT.length;

  section(title: string, lines: readonly string[] = []): void {
    console.log(`\n${this.paint('bold', title)}`);
    for (const line of lines) console.log(INDENT + line);
  }

  mark(holds: boolean, text: string): void {
    console.log(`${INDENT}${holds ? this.paint('green', '✓') : this.paint('red', '✗')} ${clip(text, this.width - 2)}`);
  }

  note(text: string): void {
    console.log(`${INDENT}  ${this.paint('dim', clip(text, this.width - 2))}`);
  }

  /** Taken at even steps, so that they differ. */
  records(title: string, arrivals: readonly Arrival[]): void {
    const step = Math.ceil(arrivals.length / SHOWN_RECORDS);
    const lines = arrivals
      .filter((_, index) => index % step === 0)
      .flatMap(({ partitionId, key, body }) => {
        const label = key === undefined ? 'no key' : `key ${shorten(key)}`;
        return [this.paint('dim', clip(`partition ${partitionId}, ${label}`, this.width)), clip(body, this.width)];
      });
    if (lines.length > 0) this.section(title, lines);
  }
}

/** A resource id says most at its end. */
function shorten(key: string): string {
  const parts = key.split('/');
  return parts.length > 4 ? `…/${parts.slice(-3).join('/')}` : key;
}
