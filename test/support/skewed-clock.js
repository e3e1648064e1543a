// Loaded ahead of a program, this sets its clock wrong by SKEW_MS milliseconds, as if it ran on another machine.
const skew = Number(process.env.SKEW_MS ?? 0);
const now = Date.now;

globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [now() + skew], newTarget),
});
Date.now = () => now() + skew;
