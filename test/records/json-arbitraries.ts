import fc from 'fast-check';

/** A JSON text with whitespace between its tokens, and the same tokens with none. */
export interface Spelled {
  readonly spaced: string;
  readonly compact: string;
}

const gap = fc.constantFrom('', '', '', '', ' ', '\n  ', '\r\n\t');
const character = fc.constantFrom(
  ..."ab ,:{}[]'!#é窯🔥\x7f",
  'a long run of text',
  '\\"',
  '\\\\',
  '\\/',
  '\\n',
  '\\u00E9',
  '\\ud83d',
);
const string = fc.array(character, { maxLength: 6 }).map((parts) => `"${parts.join('')}"`);
const number = fc.constantFrom('0', '-0', '7', '1.0', '1E-07', '-2.5e+3', '9007199254740993');

/** Few, so that they repeat; several are one name spelled in two ways. */
const name = fc.constantFrom(
  '"a"',
  '"\\u0061"',
  '"ab"',
  '"a\\u0062"',
  '""',
  '"é"',
  '"\\u00e9"',
  '"a\\""',
  '"a/"',
  '"a\\/"',
  '"__proto__"',
  '"0"',
);

function token(text: fc.Arbitrary<string>): fc.Arbitrary<Spelled> {
  return fc.tuple(gap, text, gap).map(([before, compact, after]) => ({ spaced: before + compact + after, compact }));
}

export function joined(open: string, parts: readonly Spelled[], separator: string, close: string): Spelled {
  return {
    spaced: open + parts.map(({ spaced }) => spaced).join(separator) + close,
    compact: open + parts.map(({ compact }) => compact).join(separator) + close,
  };
}

export const { value: jsonText } = fc.letrec<Record<'value' | 'array' | 'object', Spelled>>((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    token(fc.oneof(string, number, fc.constantFrom('true', 'false', 'null'))),
    tie('array'),
    tie('object'),
  ),
  array: fc
    .tuple(fc.array(tie('value'), { maxLength: 4 }), gap)
    .map(([parts, space]) => padded('[', parts, space, ']')),
  object: fc.tuple(fc.array(fc.tuple(token(name), tie('value')), { maxLength: 5 }), gap).map(([members, space]) =>
    padded(
      '{',
      members.map((member) => joined('', member, ':', '')),
      space,
      '}',
    ),
  ),
}));

function padded(open: string, parts: readonly Spelled[], space: string, close: string): Spelled {
  const { spaced, compact } = joined(open, parts, ',', '');
  return { spaced: spaced + space + close, compact: compact + close };
}

export interface Mutation {
  readonly position: number;
  readonly removed: number;
  readonly inserted: Buffer;
}

export const mutation: fc.Arbitrary<Mutation> = fc.record({
  position: fc.noBias(fc.nat()),
  removed: fc.constantFrom(0, 1, 1, 2, 9),
  inserted: fc.oneof(
    fc.constantFrom('', '', ...'"\'\\,:{}[]\n\0\x1f -+.e0ut', '},{', '":').map((text) => Buffer.from(text)),
    fc.noBias(fc.nat(255)).map((byte) => Buffer.of(byte)),
  ),
});

export function mutate(bytes: Buffer, { position, removed, inserted }: Mutation): Buffer {
  const at = position % (bytes.length + 1);
  return Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + removed)]);
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
