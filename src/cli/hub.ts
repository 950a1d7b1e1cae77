import { once } from 'node:events';
import type { Command } from 'commander';
import { readPem } from '../azure/tls.js';
import { parseOptions, periodMs } from '../support/options.js';
import { parseDuration } from '../support/units.js';
import type { LocalHubOptions } from '../testing/index.js';
import { refuse, size, usageError, wholeNumber } from './support/flag-values.js';

interface Flags extends Omit<LocalHubOptions, 'tls'> {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsClientCa?: string;
  readonly confirmDelay?: number;
  readonly throttleEvery?: number;
  readonly detachEvery?: number;
  readonly dropEvery?: number;
}

export function define(command: Command): void {
  command
    .option('--port <port>', 'loopback port; 0 picks a free one', wholeNumber, 5672)
    .option('--hubs <list>', 'hubs and their partition counts (default: in:4,out:4)', hubList)
    .option('--consumer-groups <list>', 'the groups that exist beside $Default (default: any)', items)
    .option('--max-message-bytes <size>', 'the limit on one send (default: 1MB)', size)
    .option('--max-retained-bytes <size>', 'past this the oldest events age out (default: 1GB)', size)
    .option('--geo-replicated', 'give offsets that are not numbers')
    .option('--tls-cert <file>', 'serve TLS with this PEM certificate')
    .option('--tls-key <file>', "the certificate's private key")
    .option('--tls-client-ca <file>', 'require client certificates signed by this authority')
    .option('--confirm-delay <duration>', 'fault: confirm each send this much later, as in 20ms', duration)
    .option('--throttle-every <n>', 'fault: reject every nth send as server-busy', wholeNumber)
    .option('--detach-every <duration>', 'fault: detach all links this often', period)
    .option('--drop-every <duration>', 'fault: cut all connections this often', period)
    .action(run);
}

async function run(flags: Flags): Promise<void> {
  const { startLocalHub } = await import('../testing/hub/local-hub.js');
  const { tlsCert, tlsKey, tlsClientCa, confirmDelay, throttleEvery, detachEvery, dropEvery, ...options } = flags;
  const hub = await startLocalHub({ ...options, tls: readTls(tlsCert, tlsKey, tlsClientCa) });
  try {
    if (confirmDelay) hub.faults.delayConfirms(confirmDelay);
    if (throttleEvery) hub.faults.throttle({ every: throttleEvery });
    if (detachEvery) setInterval(() => hub.faults.detachLinks(), detachEvery).unref();
    if (dropEvery) setInterval(() => hub.faults.dropConnections(), dropEvery).unref();
    const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
    console.log(hub.connectionString);
    console.error(`Listening on ${hub.namespace}. Events are kept in memory only. Ctrl-C stops.`);
    await stopped;
  } finally {
    await hub.close();
  }
}

function readTls(tlsCert?: string, tlsKey?: string, tlsClientCa?: string): LocalHubOptions['tls'] {
  if (!tlsCert && !tlsKey && !tlsClientCa) return undefined;
  if (!tlsCert || !tlsKey) throw usageError('TLS needs both --tls-cert and --tls-key.');
  const clientCa = tlsClientCa ? readPem('hub', '--tls-client-ca', tlsClientCa) : undefined;
  return { cert: readPem('hub', '--tls-cert', tlsCert), key: readPem('hub', '--tls-key', tlsKey), clientCa };
}

function items(text: string): string[] {
  return text.split(/[\s,;]+/).filter((item) => item !== '');
}

function hubList(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const hubs = { ...earlier };
  for (const item of items(text.replace(/\s*[:=]\s*/g, ':'))) {
    const [, name, count = '4'] = /^([^:]+)(?::(\d+))?$/.exec(item) ?? [];
    if (name === undefined) refuse('Expected names with partition counts, as in in:4,out:4.');
    if (Object.hasOwn(hubs, name)) refuse(`The hub ${name} is named twice.`);
    hubs[name] = Number(count);
  }
  return hubs;
}

function duration(text: string): number {
  return parseDuration(text) ?? refuse('Expected a duration with its unit, as in 20ms or 5s.');
}

function period(text: string): number {
  return parseOptions(`The period ${text}, in milliseconds`, periodMs, duration(text));
}
