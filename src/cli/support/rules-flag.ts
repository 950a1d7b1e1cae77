import type { Command } from 'commander';
import { DEFAULT_MAX_EVENT_BYTES } from '../../records/encodings/decoder.js';
import { BUILT_IN, type BuiltInRuleSet, MAX_EVENT_BYTES, type SplitLimits } from '../../records/split/rules.js';
import { refuse } from './flag-values.js';

const RULE_SETS = Object.keys(BUILT_IN) as BuiltInRuleSet[];
const MAX_DOCUMENT_RECORDS = 5_000_000;

export interface RulesFlags {
  readonly rules?: { readonly names: readonly BuiltInRuleSet[]; readonly files: readonly string[] };
}

/** The flag takes every word after it. In a command that `takesFiles`, those that name no rule set are files. */
export function addRulesFlag(command: Command, fallback: string, takesFiles: boolean): Command {
  const description = `split by the first of these that fits: ${RULE_SETS.join(', ')} (default: ${fallback})`;
  return command.option<RulesFlags['rules']>('--rules <names...>', description, (word, earlier) => {
    const { names = [], files = [] } = earlier ?? {};
    const given = word.split(',').map(ruleSetNamed);
    if (given.every((name) => name !== undefined)) return { names: [...names, ...given], files };
    if (takesFiles && names.length > 0) return { names, files: [...files, word] };
    return refuse(`Expected one of ${RULE_SETS.join(', ')}.`);
  });
}

function ruleSetNamed(text: string): BuiltInRuleSet | undefined {
  return RULE_SETS.find((name) => name === text.trim().toLowerCase().replaceAll('-', '_'));
}

/** A file's document may hold far more records than an event, and be both compacted and mended. */
export function splitLimitsOf(maxEventBytes: number = DEFAULT_MAX_EVENT_BYTES): SplitLimits {
  return { maxEventBytes: Math.min(2 * maxEventBytes, MAX_EVENT_BYTES), maxRecordsPerEvent: MAX_DOCUMENT_RECORDS };
}
