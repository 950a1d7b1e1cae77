import type { Dialect } from '../dialect.js';
import { kestra } from './kestra/flow.js';
import { splunk } from './splunk/pipeline.js';
import { virtualMetric } from './virtualmetric/file.js';
import { zephFlow } from './zephflow/dag.js';

/** A file is in the first that recognises it. */
export const DIALECTS: readonly Dialect[] = [zephFlow, kestra, virtualMetric, splunk];
