import type { Duplex } from 'node:stream';

/** The layers of a call inside gRPC, from the outermost to the one that holds its HTTP/2 stream. */
interface Layer {
  call?: Layer;
  nextCall?: Layer;
  child?: Layer;
  underlyingCalls?: Layer[];
  http2Stream?: Duplex;
}

/**
 * Lets the memory of a finished call be freed soon. Node keeps a closed HTTP/2 stream until a full garbage collection,
 * and gRPC's listeners on it hold the request and the response. Without this, many gets take half as much memory
 * again, and a replay a quarter more. If gRPC's private fields change, this does nothing.
 */
export function letGo(call: object): void {
  let layer: Layer | undefined = call;
  while (layer && !layer.http2Stream) layer = layer.call ?? layer.nextCall ?? layer.child ?? layer.underlyingCalls?.[0];
  const stream = layer?.http2Stream;
  const forget = (): void => void stream?.removeAllListeners().on('error', ignore);
  if (stream?.destroyed) forget();
  else stream?.once('close', forget);
}

function ignore(): void {}
