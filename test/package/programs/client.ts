import { createClient, type Service } from 'annals/client';

// This program is also compiled as for a browser, which has no types of Node's.
declare const process: { argv: [string, string, string] };

const client = createClient({ baseUrl: process.argv[2] });
const service: Service | undefined = (await client.get('service/shop/web'))?.value;
console.log(service?.metadata?.name); // => web
