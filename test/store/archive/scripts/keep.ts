// Stands for keeper with the library at the given path, and prints its warnings, until it is stopped.
const { connect } = await import(process.argv[2]);
const print = (facts: object, message: string) => console.log(message, JSON.stringify(facts));
await connect({ keeper: true, logger: { debug: () => {}, info: print, warn: print, error: print } });
setInterval(() => {}, 60_000);
