#!/usr/bin/env node
import { main } from './cli/main.js';

const GRACE_MS = 1000;

await main(process.argv);
// These load a user's modules, which may keep a connection or a timer open when the work is done.
if (['run', 'check', 'state'].includes(process.argv[2] ?? '')) {
  setTimeout(() => process.stdout.write('', () => process.exit()), GRACE_MS).unref();
}
