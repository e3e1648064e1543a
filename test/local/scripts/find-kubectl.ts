import { findProgram } from '../../../src/local/binaries/find.ts';

console.log(await findProgram('kubectl'));
