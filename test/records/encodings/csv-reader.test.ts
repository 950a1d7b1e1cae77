import { expect, test } from 'vitest';
import { read, readInChunks, rejected } from './read.js';

const readCsv = (input, csv = {}) => read(input, { encoding: 'csv', csv });
const CLEAN = ['{"id":"007","name":"Zoë","cost":"1,50"}', '{"id":"8","name":"","cost":"2,00"}'];

test.each([
  ['as it should be', 'id,name,cost\n007,Zoë,"1,50"\n8,,"2,00"\n'],
  ['with a byte order mark, CRLF and no last line break', '\uFEFF"id",name,cost\r\n007,Zoë,"1,50"\r\n8,,"2,00"'],
  ['with carriage returns alone', 'id,name,cost\r007,Zoë,"1,50"\r8,,"2,00"\r'],
  ['with semicolons', 'id;name;cost\n007;Zoë;1,50\n8;;2,00\n'],
  ['with tabs', 'id\tname\tcost\n"007"\tZoë\t1,50\n8\t\t2,00\n'],
  ['with bars', 'id|name|cost\n007|Zoë|1,50\n8||2,00\n'],
  ["with Excel's sep line", 'sep=;\r\nid;name;cost\r\n007;Zoë;1,50\r\n8;;2,00\r\n'],
  ['with blank rows', '\n,,\nid,name,cost\n\n007,Zoë,"1,50"\n,,\n  \n8,,"2,00"\n\n'],
  ['with spaces around cells', 'id , name, cost\n007, Zoë , "1,50" \n8, , "2,00"\n'],
  ['with empty columns at both sides', ',id,name,cost,,\n,007,Zoë,"1,50",,\n,8,,"2,00",,\n'],
  ['joined from two files', 'id,name,cost\n007,Zoë,"1,50"\n\uFEFFid,name,cost\n8,,"2,00"\n'],
])('a table %s gives the same records', async (_name, input) => {
  expect(await readCsv(input)).toEqual(CLEAN);
});

test.each([
  ['Costs\n', 1],
  ['Costs;;\n;;\n', 2],
  [';2025-06-03;\n', 1],
  ['Costs, June\nExported;today\n\n', 3],
])('the title %j is passed over', async (title, skipLines) => {
  const input = `${title}id;name;cost\n007;Zoë;1,50\n8;;2,00\n`;
  expect(await readCsv(input)).toEqual(CLEAN);
  expect(await readCsv(input, { skipLines })).toEqual(CLEAN);
});

test.each([
  ['a blank row', 'People\n\nfirst,last\nJo,Doe\n'],
  ['its padding', 'People,\nfirst,last\nJo,Doe\n'],
])('a title above two columns of text is known by %s', async (_name, input) => {
  expect(await readCsv(input)).toEqual(['{"first":"Jo","last":"Doe"}']);
});

test('rows under a title keep their line numbers', async () => {
  expect(await readCsv('Costs\n\na,b\n1,2\n3,4\n5\n')).toContainEqual(rejected(6, '5', 'cells'));
});

test.each([
  ['one column with commas in its text', 'name\nDoe, Jo\nRoe, Al\n', 1],
  ['one column with one such row', 'name\nAl\nDoe, Jo\nBo\nCy\n', 2],
  ['a header that lacks a name', 'a,b\nx,y,z\nu,v,w\n', 1],
  ['a title above no header', 'Costs\n\n1,2,3\n4,5,6\n', 2],
  ['a title as wide as the table', 'Costs, June\n\nid,name\n1,Jo\n', 2],
])('%s is not guessed at', async (_name, input, skipLines) => {
  await expect(readCsv(input)).rejects.toThrow(`is a title, set the option to skip lines to ${skipLines};`);
});

test.each([
  ['a,b;c\n1,2;3\n', 'could be "," or ";"'],
  ['1,Zoë\n2,Jo\n', 'may not be a header'],
  ['2025-06-03 09:15;on\n', 'may not be a header'],
  ['a,b,a\n1,2,3\n', 'twice, in columns 1 and 3'],
  ['"a,b\n1,2\n', 'quotes of the CSV header on line 1'],
  [Buffer.from('\uFEFFa,b\n1,2\n', 'utf16le'), 'not UTF-8'],
])('%j is refused, not guessed at', async (input, cause) => {
  await expect(readCsv(input)).rejects.toThrow(cause);
});

test('a bad row costs no other row', async () => {
  const rows = ['a,b', '"x\ny","say ""hi"""', '1', '1,2,3', '2,"open', '3,"shut"', '4,5" disk', '5,"open', '6,z'];
  expect(await readCsv(rows.join('\n'))).toEqual([
    '{"a":"x\\ny","b":"say \\"hi\\""}',
    rejected(4, '1', 'has 1 cells, but there are 2 columns'),
    rejected(5, '1,2,3', 'has 3 cells'),
    rejected(6, '2,"open', 'quotes'),
    '{"a":"3","b":"shut"}',
    '{"a":"4","b":"5\\" disk"}',
    rejected(9, '5,"open', 'quotes'),
    '{"a":"6","b":"z"}',
  ]);
});

test('a row that is not UTF-8 is rejected with its own bytes', async () => {
  const [piece] = await readInChunks(Buffer.from('a,b\nZoë,1\n', 'latin1'), { encoding: 'csv' }, 100);
  expect([piece.value.bytes, piece.defect]).toEqual([Buffer.from('Zoë,1', 'latin1'), expect.stringContaining('UTF-8')]);
});

test('columns can be named, with or without a header', async () => {
  expect(await readCsv('1;2\n', { header: false })).toEqual(['{"column1":"1","column2":"2"}']);
  expect(await readCsv('1;2\n', { header: false, columns: ['x', 'y'] })).toEqual(['{"x":"1","y":"2"}']);
  expect(await readCsv('a;a\n1;2\n', { columns: ['x', 'y'] })).toEqual(['{"x":"1","y":"2"}']);
  expect(await readCsv('2024,2025\n1,2\n', { skipLines: 0 })).toEqual(['{"2024":"1","2025":"2"}']);
  expect(await readCsv(',__proto__\n0,2\n')).toEqual(['{"column1":"0","__proto__":"2"}']);
});

test('a table of one column, of no rows, or of nothing', async () => {
  expect(await readCsv('name\nname\n"Doe, Jo"\n')).toEqual(['{"name":"name"}', '{"name":"Doe, Jo"}']);
  expect(await readCsv('a,b\n')).toEqual([]);
  expect(await readCsv('\n\n')).toEqual([]);
});

test('rows past the sample keep their line numbers', async () => {
  const result = await readCsv(`a,b\r\n${'1,"2\r\n3"\r\n'.repeat(40)}bad\r\n`);
  expect(result).toEqual([...Array(40).fill('{"a":"1","b":"2\\r\\n3"}'), rejected(82, 'bad', 'cells')]);
});

test('a quote that never closes stops at the limit', async () => {
  const input = `a,b\n${'1,2\n'.repeat(20)}1,"open\n${'1,2\n'.repeat(1000)}`;
  await expect(readInChunks(input, { encoding: 'csv' }, 64, 500)).rejects.toThrow(/^Line 22: .*limit of 500 bytes/);
});
