import assert from 'node:assert/strict';
import { AnnalsError, type ErrorCode } from '../../../src/errors/index.ts';
import { type Parser, serve } from '../serve.ts';

// Each of these parsers has a fault that the sandbox must report.

const planted = (read: (text: string) => unknown): Parser<string> => ({ read, codes: ['INVALID'], names: 'a.json' });
const refusing = (code: ErrorCode, message: string) => planted(() => Promise.reject(new AnnalsError(code, message)));

serve({
  sound: refusing('INVALID', 'a.json is empty.'),
  'a plain error': planted((text) => JSON.parse(text)),
  'a wrong code': refusing('FAILED', 'a.json is empty.'),
  'a message that names no file': refusing('INVALID', 'It is empty.'),
  'a message from the engine': refusing('INVALID', 'a.json: Maximum call stack size exceeded'),
  'a wrong value': planted((text) => assert.ok(Number.isFinite(Number(text)))),
  'quadratic time': planted((text) => /a+b/.test(text)),
  'a promise that never settles': { ...planted(() => new Promise(() => {})), deadline: 100 },
  'a full heap': planted(() => Array.from({ length: 40 }, () => Array<number>(2 ** 20).fill(0.5))),
  'large buffers': planted(() => Array.from({ length: 100 }, () => Buffer.alloc(2 ** 23, 1))),
});
