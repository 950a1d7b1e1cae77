import { NEVER, type Observable } from 'rxjs';
import type { Host } from '../../support/host.js';
import type { Findings } from '../findings.js';
import type { Config } from '../schema/config.js';
import type { Exports } from '../user-code.js';

/** A config, or as much of it as is sound, and all that it refers to. */
export interface Blueprint {
  readonly config: Config;
  /** The config's folder, where its relative paths begin. */
  readonly root: string;
  readonly stateFolder: string;
  readonly exports: Exports;
  /** Of all the entries in the file, sound or not. */
  readonly names: Readonly<Record<'sinks' | 'steps' | 'ruleSets', readonly string[]>>;
  readonly findings: Findings;
}

export type NamedRules = NonNullable<Config['ruleSets']>;

/** What the command that runs a config adds to it. */
export interface Circumstances extends Pick<Host, 'logger' | 'workers'> {
  /** Each takes the place of the config's rule sets. */
  readonly reloads: Observable<NamedRules>;
}

export type Site = Blueprint & Circumstances;

/** For building a config only to find what the library refuses. */
export const DRY_BUILD: Circumstances = {
  logger: { debug() {}, info() {}, warn() {}, error() {} },
  workers: 1,
  reloads: NEVER,
};
