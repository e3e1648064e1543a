import type { Command } from 'commander';
import { defineApply, defineReconcile, defineRollback } from './apply.ts';
import { defineArchive } from './archive.ts';
import { defineAudit } from './audit.ts';
import { defineCompletion } from './completion.ts';
import { defineCrd } from './crd.ts';
import { defineDemo } from './demo.ts';
import { defineDev } from './dev.ts';
import { defineKeygen } from './keygen.ts';
import { defineLogin, defineLogout } from './login.ts';
import { defineCompact, defineForget, defineRetention, defineStatus } from './maintain.ts';
import { defineMirror } from './mirror.ts';
import { defineNotify } from './notify.ts';
import { defineEvents, defineGet, defineHistory, defineKinds, defineList, defineWatch } from './read.ts';
import { defineServe } from './serve.ts';
import { defineSql } from './sql.ts';
import { defineExport, defineImport, defineVerify } from './transfer.ts';
import { defineDiff, defineRestore } from './travel.ts';
import { defineWait } from './wait.ts';
import { defineWhy } from './why.ts';
import { defineDelete, definePurge, definePut } from './write.ts';

/** The functions that declare the commands, grouped by their heading in the help. */
export const commands: Record<string, ((program: Command) => void)[]> = {
  Run: [
    defineDev,
    defineDemo,
    defineStatus,
    defineMirror,
    defineAudit,
    defineNotify,
    defineServe,
    defineLogin,
    defineLogout,
  ],
  Read: [
    defineGet,
    defineList,
    defineWatch,
    defineHistory,
    defineEvents,
    defineDiff,
    defineWhy,
    defineSql,
    defineKinds,
  ],
  Write: [definePut, defineDelete, defineRestore, definePurge],
  Kubernetes: [defineApply, defineRollback, defineReconcile, defineWait, defineCrd],
  Maintain: [
    defineExport,
    defineImport,
    defineVerify,
    defineRetention,
    defineArchive,
    defineCompact,
    defineForget,
    defineKeygen,
    defineCompletion,
  ],
};
