// OpenTelemetry's API is over 40 files, and does nothing until an SDK is registered. So it is loaded only then.
import type * as Api from '@opentelemetry/api';

/** Where every copy of the API's first major version keeps what is registered, so that all of them find it. */
const REGISTRY: symbol = Symbol.for('opentelemetry.js.api.1');

let api: typeof Api | undefined;

export function isSdkRegistered(): boolean {
  return REGISTRY in globalThis;
}

export function otel(): typeof Api {
  api ??= require('@opentelemetry/api') as typeof Api;
  return api;
}
