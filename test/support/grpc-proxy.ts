import { once } from 'node:events';
import * as http2 from 'node:http2';
import { createRequire } from 'node:module';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import protobuf from 'protobufjs';

const protocol = new protobuf.Root().loadSync(createRequire(import.meta.url).resolve('etcd3/proto/rpc.proto'), {
  keepCase: true,
});
protocol.resolveAll();

/** Each gRPC message follows one byte for compression and four for its length. */
const FRAME_HEADER = 5;

/** How a proxy departs from the etcd behind it. A method is named as in `KV/Range`. */
export interface Imitation {
  /** Returns the status with which a call is refused before it reaches etcd, if it is. */
  refuse?: (method: string) => { code: number; message: string } | undefined;
  /** Changes the answer to a call that is not a stream. */
  rewrite?: (method: string, request: any, response: any) => void;
}

function framed(message: Uint8Array) {
  const header = Buffer.alloc(FRAME_HEADER);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

function forward(stream: http2.ServerHttp2Stream, headers, upstream: http2.ClientHttp2Session, imitation: Imitation) {
  const method = headers[':path'].replace('/etcdserverpb.', '');
  const refusal = imitation.refuse?.(method);
  stream.on('error', () => {});
  if (refusal) {
    const status = { 'grpc-status': refusal.code, 'grpc-message': refusal.message };
    return stream.resume().respond({ 'content-type': 'application/grpc', ...status }, { endStream: true });
  }
  const [service, name] = method.split('/');
  const { responseStream, resolvedRequestType, resolvedResponseType } = protocol.lookupService(service).methods[name];
  const call = upstream.request(headers);
  const sent: Buffer[] = [];
  let trailers = {};
  stream.pipe(call);
  if (!responseStream) stream.on('data', (chunk: Buffer) => sent.push(chunk));
  stream.on('close', () => call.close(http2.constants.NGHTTP2_CANCEL));
  stream.on('wantTrailers', () => stream.sendTrailers(trailers));
  call.on('error', () => stream.destroy()).on('trailers', (given) => (trailers = given));
  call.on('response', (answer) => {
    if (stream.destroyed) return;
    if ('grpc-status' in answer) return stream.respond(answer, { endStream: true });
    stream.respond(answer, { waitForTrailers: true });
    if (responseStream) return void call.pipe(stream);
    const received: Buffer[] = [];
    call.on('data', (chunk: Buffer) => received.push(chunk));
    call.on('end', () => {
      if (stream.destroyed || received.length === 0) return void stream.end();
      const request = resolvedRequestType!.decode(Buffer.concat(sent).subarray(FRAME_HEADER));
      const response = resolvedResponseType!.decode(Buffer.concat(received).subarray(FRAME_HEADER));
      imitation.rewrite?.(method, request, response);
      stream.end(framed(resolvedResponseType!.encode(response).finish()));
    });
  });
}

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Starts a loopback proxy that makes the etcd at `target` answer as another version would. Its web pages pass as they are. */
export async function startGrpcProxy(target: string, imitation: Imitation) {
  const calls = http2.createServer().on('session', (session) => {
    const upstream = http2.connect(target).on('error', () => session.destroy());
    session.on('stream', (stream, headers) => forward(stream, headers, upstream, imitation));
    session.on('close', () => upstream.destroy());
  });
  const callsPort = await listen(calls);
  const sockets = new Set<Socket>();
  // etcd serves gRPC and web pages on one port. An HTTP/2 connection begins with the letters PRI.
  const front = createServer({ noDelay: true }, (client) => {
    sockets.add(client.on('error', () => {}));
    client.once('data', (first) => {
      const port = first.toString('latin1', 0, 3) === 'PRI' ? callsPort : Number(new URL(target).port);
      const server = connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => client.destroy());
      client.on('close', () => server.destroy());
      server.write(first);
      client.pipe(server).pipe(client);
    });
  });
  return {
    endpoint: `http://127.0.0.1:${await listen(front)}`,
    [Symbol.dispose]() {
      for (const socket of sockets) socket.destroy();
      front.close();
      calls.close();
    },
  };
}
