import { LINE_FEED } from '../../records/syntax.js';
import type { Room } from './table.js';

const REDRAW_MS = 250;
const ERASE_BELOW = '\x1b[J';
const ERASE_RIGHT = '\x1b[K';
/** A line that wrapped would make the count of lines to go back up wrong. */
const WRAP_OFF = '\x1b[?7l';
const WRAP_ON = '\x1b[?7h';

type Write = NodeJS.WriteStream['write'];

/** Keeps a few lines up to date at the foot of the terminal. Whatever else the process prints scrolls past above. */
export class Screen {
  readonly #write: Write = process.stderr.write.bind(process.stderr);
  readonly #originals: Map<NodeJS.WriteStream, Write> = new Map();
  readonly #timer: NodeJS.Timeout = setInterval(() => this.#draw(), REDRAW_MS).unref();
  #height: number = 0;
  #isMidLine: boolean = false;

  constructor(private readonly render: (room: Room) => readonly string[]) {
    // A user's module may print too, so a logger of ours that made way would not be enough.
    for (const stream of [process.stdout, process.stderr]) if (stream.isTTY) this.#makeWayFor(stream);
    this.#draw();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#erase();
    for (const [stream, write] of this.#originals) stream.write = write;
  }

  #makeWayFor(stream: NodeJS.WriteStream): void {
    const { write } = stream;
    this.#originals.set(stream, write);
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      this.#erase();
      const last = chunk.at(-1);
      if (last !== undefined) this.#isMidLine = last !== '\n' && last !== LINE_FEED;
      return Reflect.apply(write, stream, [chunk, ...rest]);
    };
  }

  #draw(): void {
    if (this.#isMidLine) return;
    // A pseudo-terminal that was never given a size says 0. The last column and the last row are the cursor's.
    const { columns, rows } = process.stderr;
    const lines = this.render({ columns: (columns || 80) - 1, rows: (rows || 24) - 1 });
    // Written over the last frame, since erasing that first would flicker.
    const frame = lines.map((line) => `${line}${ERASE_RIGHT}\n`).join('');
    this.#write(`${this.#toTop()}${WRAP_OFF}${frame}${WRAP_ON}${ERASE_BELOW}`);
    this.#height = lines.length;
  }

  #erase(): void {
    if (this.#height > 0) this.#write(`${this.#toTop()}${ERASE_BELOW}`);
    this.#height = 0;
  }

  #toTop(): string {
    return this.#height > 0 ? `\r\x1b[${this.#height}A` : '';
  }
}
