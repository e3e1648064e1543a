import { expect, test } from 'vitest';
import { csvLine } from '../../src/text/csv.ts';

test('a cell that a spreadsheet would run is escaped, and a negative number is not', () => {
  expect(csvLine(['=1+1', '+cmd', '@SUM(A1)', '-2+3', '\t=1', '＝1'])).toBe(
    `'=1+1,'+cmd,'@SUM(A1),'-2+3,"'\t=1",'＝1\n`,
  );
  expect(csvLine([-5, -(2n ** 63n), '-0.25', '-1e-7'])).toBe('-5,-9223372036854775808,-0.25,-1e-7\n');
});

test('no separator inside a cell can begin another cell', () => {
  expect(csvLine(['a,=1', 'a;=1', 'a\n=1', 'a\r=1', 'a",=1'])).toBe('"a,=1","a;=1","a\n=1","a\r=1","a"",=1"\n');
});

test('values that are not text are written so that a script can read them', () => {
  expect(csvLine([true, false, 0, null, undefined, new Date(0), { id: 2n ** 63n }, ['é']])).toBe(
    'true,false,0,,,1970-01-01T00:00:00.000Z,"{""id"":9223372036854775808}","[""é""]"\n',
  );
});
