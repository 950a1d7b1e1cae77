// Figures, colours and clipped text, for a terminal.
import { styleText } from 'node:util';
import { forTerminal } from '../../records/encodings/terminal.js';
import { withCommas } from '../../support/units.js';

const COMPACT: Intl.NumberFormatOptions = { notation: 'compact', maximumSignificantDigits: 3 };
const BYTE_UNITS = ['B', 'KB', 'MB', 'GB', 'TB'];

/** `12,345` */
export function exact(count: number): string {
  return withCommas(Math.round(count));
}

/** At most five characters: `9999`, `12.3K`, `450M`. */
export function compact(count: number): string {
  const whole = Math.round(count);
  return whole < 10_000 ? String(whole) : whole.toLocaleString('en-US', COMPACT);
}

/** `900 B`, `1.5 MB`, `128 MB` */
export function byteSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(1, bytes)) / 10), BYTE_UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${BYTE_UNITS[power]}`;
}

/** At most four characters: `0s`, `2.5s`, `45s`, `12m`, `30h`, `7d`. */
export function age(ms: number): string {
  const seconds = ms / 1000;
  if (seconds < 100) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))}s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** A line for each row, with its cells aligned to the right. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (column: number): number => Math.max(...rows.map((cells) => cells[column]?.length ?? 0));
  const widths = rows[0]?.map((_, column) => widthOf(column)) ?? [];
  return rows.map((cells) => cells.map((cell, column) => cell.padStart(widths[column] ?? 0)).join('  '));
}

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'blue' | 'magenta' | 'cyan';
export type Paint = (style: Style, text: string) => string;

export const unpainted: Paint = (_style, text) => text;

/** Colours only for a terminal that has them, and whose user has not set NO_COLOR. */
export function paintFor(stream: NodeJS.WriteStream): Paint {
  return stream.isTTY && stream.hasColors() ? (style, text) => styleText(style, text, { stream }) : unpainted;
}

/** Anyone's text as one harmless line of at most `width` characters. */
export function clip(text: string, width: number): string {
  const characters = [...forTerminal(text).replace(/[\t\n]/g, ' ')];
  return characters.length <= width ? characters.join('') : `${characters.slice(0, Math.max(0, width - 1)).join('')}…`;
}
