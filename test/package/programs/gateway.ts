import { connect } from 'annals';
import { serveGateway } from 'annals/gateway';

await using registry = await connect();
await using gateway = await serveGateway({ registry, port: 0 });
console.log((await fetch(`${gateway.url}/v1/kv/service/shop/web`)).status); // => 200
console.log((await fetch(`${gateway.url}/`)).headers.get('content-type')); // => text/html; charset=utf-8
