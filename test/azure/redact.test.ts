import fc from 'fast-check';
import { expect, it } from 'vitest';
import { redact, redactUrl } from '../../src/azure/redact.js';

it.each([
  ['via http://me:p@ss@proxy:3128, twice', 'via http://[redacted]@proxy:3128/, twice'],
  ['(GET https://a.example/b?code=c&d=e).', '(GET https://a.example/b?[redacted]).'],
  ['via http://me:12#34@proxy', 'via [redacted]'],
  ['Server=db;Password=a;Port=1', 'Server=db;Password=[redacted];Port=1'],
  ['-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY----- is bad', '[redacted] is bad'],
])('turns %j into %j', (text, shown) => {
  expect([redact(text), redact(shown)]).toEqual([shown, shown]);
});

it.each(["The entity 'sb://Kiln/logs/ConsumerGroups/a' is gone.", 'from file:///app/node_modules/@azure/a.js'])(
  'leaves %j as it is',
  (text) => expect(redact(text)).toBe(text),
);

it('strikes all of a secret that holds another', () => {
  expect(redact('is secret-and-more', ['secret', 'secret-and-more'])).toBe('is [redacted]');
});

it('shows no part of any password in a URL', () => {
  const signs = fc.string({ unit: fc.constantFrom(...'@:/?#\\%[]\'" 1'), maxLength: 4 });
  fc.assert(
    fc.property(signs, signs, signs, (first, second, third) => {
      expect(redactUrl(`http://me:${first}42${second}xyz${third}@proxy:3128`)).not.toMatch(/42|xyz/);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
