import type { Command } from 'commander';

type Flags = { readonly trace?: true };

export function define(command: Command): void {
  command
    .argument('[files...]', 'your own logs, in place of the sample: up to 32 MB and 100,000 lines')
    .option('--trace', "draw one batch's spans, from its receipt to its checkpoint")
    .action(async (paths: string[], flags: Flags) => (await import('./demo/run-demo.js')).runDemo(paths, flags.trace));
}
