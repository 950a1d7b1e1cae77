import { stringify } from 'yaml';
import { redact } from '../azure/redact.js';
import { withDefaults } from './assembly/defaults.js';
import type { Path } from './dialect.js';
import { withoutUnits } from './findings.js';
import type { LoadedConfig } from './load.js';
import { isRecord, isSecretSetting } from './values.js';

const HIDDEN = '[redacted]';
/** Under these, names are the user's own, and say nothing of units. */
const FREE_FORM: readonly unknown[] = ['values', 'with', 'properties', 'fields', 'tags', 'copy', 'outputs'];
const DURATIONS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const SIZES = { GB: 2 ** 30, MB: 2 ** 20, KB: 2 ** 10 };

/** The config in our own schema, with its references resolved, its files named and its secrets hidden. */
export function printConfig(loaded: LoadedConfig): string {
  const { config, dialect, hidden } = loaded;
  const sources = Object.entries(config.sources).map(([name, source]) => [name, withDefaults(name, source, loaded)]);

  function show(value: unknown, path: Path): unknown {
    if (Array.isArray(value)) return value.map((item, index) => show(item, [...path, index]));
    if (isRecord(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => member(key, item, path)));
    if (value === undefined || value === null) return value;
    const text = String(value);
    if (isSecretSetting(path) || hidden.has(text)) return HIDDEN;
    // Doubled, so that it stays literal if this is saved and run.
    return typeof value === 'string' ? redact(text, [...hidden]).replace(/\$(env|path|secret|)\{/g, '$$$&') : value;
  }

  function member(key: string, value: unknown, parent: Path): [string, unknown] {
    if (typeof value === 'number' && !parent.some((step) => FREE_FORM.includes(step))) {
      if (key.endsWith('Ms')) return [withoutUnits(key), withUnit(value, DURATIONS)];
      if (key.endsWith('Bytes')) return [key, withUnit(value, SIZES)];
    }
    return [key, show(value, [...parent, key])];
  }

  const body = stringify(show({ ...config, sources: Object.fromEntries(sources) }, []), { lineWidth: 0 });
  return dialect === undefined ? body : `# Read as a config of ${dialect}.\n${body}`;
}

function withUnit(amount: number, units: Readonly<Record<string, number>>): string | number {
  const [unit, size] = Object.entries(units).find(([, each]) => amount >= each && amount % each === 0) ?? [];
  return size === undefined ? amount : `${amount / size}${unit}`;
}
