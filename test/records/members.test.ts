import { expect, it } from 'vitest';
import { Member, membersOf, objectOf } from '../../src/records/members.js';
import { Payload } from '../../src/records/payload.js';

it('renames one member, and leaves the others as they were spelled', () => {
  const members = membersOf(
    new Payload(Buffer.from('{ "\\u0061" : 1.0, "old": 9007199254740993, "a": "\\/" }')),
    () => true,
  );
  expect(members.map(({ name }) => name)).toEqual(['a', 'old', 'a']);
  const renamed = members.map((member) => (member.name === 'old' ? new Member('n"ew', member.json) : member));
  expect(objectOf(renamed).text()).toBe('{"\\u0061":1.0,"n\\"ew":9007199254740993,"a":"\\/"}');
});

it('leaves the members that nobody asks for in one piece', () => {
  const members = membersOf(new Payload(Buffer.from('{"a":1, "b":[2], "c":3, "d":4}')), (name) => name === 'c');
  expect(members.map(({ name, text }) => [name, text])).toEqual([
    [undefined, '"a":1,"b":[2]'],
    ['c', '"c":3'],
    [undefined, '"d":4'],
  ]);
});

it.each(['[1]', '7', '{"a":', '{"a":"\xff"}'])('finds no members in %j', (text) => {
  expect(membersOf(new Payload(Buffer.from(text, 'latin1')), () => true)).toBeUndefined();
});
