import { expect, test } from 'vitest';
import { cellsOf } from '../../../src/kinds/index.ts';
import { mergeSlices } from '../../../src/sync/mirror/model/merges.ts';

const slice = (address: string, port: number, ready = true) => ({
  metadata: { name: `web-${port}`, namespace: 'shop' },
  endpoints: [{ addresses: [address], conditions: { ready } }],
  ports: [{ name: 'http', port }],
});
const merge = (...slices: object[]): any => mergeSlices('web')(slices);
const numbers = ({ ports }: any) => ports.map(({ port }: any) => port);

test('each endpoint has the ports of its own slices, and the record has them all', () => {
  const record = merge(
    slice('10.0.0.1', 8080),
    slice('10.0.0.2', 9090),
    slice('10.0.0.2', 9091),
    slice('fd00::1', 8080),
  );
  expect(record.endpoints.map(numbers)).toEqual([[8080], [9090, 9091], [8080]]);
  expect(numbers(record)).toEqual([8080, 9090, 9091]);
  expect(cellsOf('endpoint/shop/web', record)!.ADDRESSES).toBe(
    '10.0.0.1:8080,10.0.0.2:9090,10.0.0.2:9091,[fd00::1]:8080',
  );
});

test('a ready endpoint has no port on which it is not ready', () => {
  const slices = [slice('10.0.0.2', 9090, false), slice('10.0.0.2', 9091)];
  for (const order of [slices, slices.toReversed()]) {
    expect(merge(...order).endpoints).toEqual([{ ...slices[1]!.endpoints[0], ports: [{ name: 'http', port: 9091 }] }]);
  }
});
