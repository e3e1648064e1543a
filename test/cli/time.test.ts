import { afterEach, expect, test, vi } from 'vitest';
import { formatInstant, formatTime } from '../../src/cli/terminal/time.ts';
import { AnnalsError } from '../../src/errors/index.ts';
import { formatDuration, parseDuration, parsePoint } from '../../src/query/time.ts';

const now = new Date('2026-03-29T12:00:00Z');

afterEach(() => vi.unstubAllEnvs());

// Berlin's clocks went from 02:00 to 03:00 that morning.
test.for([
  ['now', '2026-03-29T12:00:00.000Z'],
  ['10m', '2026-03-29T11:50:00.000Z'],
  ['1h30m', '2026-03-29T10:30:00.000Z'],
  ['1.5d ago', '2026-03-28T00:00:00.000Z'],
  ['13:05', '2026-03-29T11:05:00.000Z'],
  ['14:05', '2026-03-28T13:05:00.000Z'],
  ['9:05:30Z', '2026-03-29T09:05:30.000Z'],
  ['00:30+13:00', '2026-03-29T11:30:00.000Z'],
  ['2026-01-02', '2026-01-01T23:00:00.000Z'],
  ['2026-01-02 03:04', '2026-01-02T02:04:00.000Z'],
  ['2026-01-02T03:04:05.678901234Z', '2026-01-02T03:04:05.678Z'],
  ['2026-01-02T03:04:05-0330', '2026-01-02T06:34:05.000Z'],
  ['2026-01-02 03:04:05 UTC+05:30', '2026-01-01T21:34:05.000Z'],
])('in Berlin, %s is %s', ([text, expected]) => {
  vi.stubEnv('TZ', 'Europe/Berlin');
  expect(parsePoint(text!, now)).toEqual(new Date(expected!));
});

test.for([
  '',
  '-5',
  '1.5',
  '10M',
  '24:00',
  '01/02/2026',
  '2026-02-30',
  '2026-03-29T02:30',
  '12:00+25:00',
  '9999999999w',
])('%j is refused', (text) => {
  vi.stubEnv('TZ', 'Europe/Berlin');
  expect(() => parsePoint(text, now)).toThrow(expect.objectContaining({ code: 'INVALID' }));
});

test('digits are a revision, and never a duration', () => {
  expect(parsePoint('2026')).toBe(2026);
  expect(() => parseDuration('10')).toThrow(AnnalsError);
  expect(parseDuration('1w2d3h4m5s6ms')).toBe(788_645_006);
});

test('a time that is shown can be typed back', () => {
  vi.stubEnv('TZ', 'America/St_Johns');
  expect(formatInstant(now)).toBe('2026-03-29 09:30:00 UTC-02:30');
  for (const shown of [formatTime(now), formatInstant(now)]) expect(parsePoint(shown)).toEqual(now);
  expect([-1, 59, 192, 720, 129_600].map((s) => formatDuration(s * 1000))).toEqual([
    '0s',
    '59s',
    '3m12s',
    '12m',
    '1d12h',
  ]);
});
