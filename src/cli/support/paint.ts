import { styleText } from 'node:util';
import { forTerminal } from '../../records/encodings/terminal.js';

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
