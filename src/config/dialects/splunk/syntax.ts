// As much of SPL2 as it takes to read `from event_hubs(…)`, and to name whatever else a statement holds.

export interface Token {
  readonly kind: 'string' | 'word' | 'sign';
  /** For a string, without its quotes and escapes. */
  readonly text: string;
  readonly line: number;
}

/** What stands between two bars: at least one token. */
export type Stage = readonly [Token, ...Token[]];

const TOKEN = /\s+|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|"((?:[^"\\\n]|\\.)*)"|([\w$.-]+)|\S/gy;

/** Each statement's stages. An assignment's `$name =` is left out. */
export function statementsOf(text: string): Stage[][] {
  return splitAt(tokensOf(text), ';').map((statement) => {
    const isAssignment = statement[0].text.startsWith('$') && isSign(statement[1], '=');
    return splitAt(statement.slice(isAssignment ? 2 : 0), '|');
  });
}

/** Empty parts are left out. */
export function splitAt(tokens: readonly Token[], sign: string): Stage[] {
  const parts: Token[][] = [[]];
  for (const token of tokens) {
    if (isSign(token, sign)) parts.push([]);
    else parts.at(-1)?.push(token);
  }
  return parts.filter((part): part is [Token, ...Token[]] => part.length > 0);
}

export function isSign(token: Token | undefined, sign: string): boolean {
  return token?.kind === 'sign' && token.text === sign;
}

function tokensOf(text: string): Token[] {
  const tokens: Token[] = [];
  let line = 1;
  for (const [match, string, word] of text.matchAll(TOKEN)) {
    if (string !== undefined) tokens.push({ kind: 'string', text: string.replace(/\\(.)/g, '$1'), line });
    else if (word !== undefined) tokens.push({ kind: 'word', text: word, line });
    else if (!/^(\s|\/[/*])/.test(match)) tokens.push({ kind: 'sign', text: match, line });
    line += match.split('\n').length - 1;
  }
  return tokens;
}
