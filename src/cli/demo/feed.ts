import { lastValueFrom } from 'rxjs';
import { fromFile, handle } from '../../index.js';
import { RxhubError } from '../../support/errors.js';
import type { EventToPublish } from '../../testing/index.js';
import { byteSize } from '../support/format.js';
import { terminalLogger } from '../support/terminal.js';

interface FeedEvent extends EventToPublish {
  readonly body: Buffer;
  /** `from` says where a person would find it. */
  readonly properties?: { readonly from: string };
}

/** What the demo publishes. */
export interface Feed {
  readonly description: string;
  readonly events: readonly FeedEvent[];
  /** Each key's records as they must arrive, where that is known without asking rxhub. */
  readonly expected?: ReadonlyMap<string, readonly string[]>;
}

/** Both hubs, and all that is read back, are in this process's memory. */
const MAX_BYTES = 32 * 2 ** 20;
const MAX_EVENTS = 100_000;

/** An event for each line, JSON document or CSV row. */
export async function feedFromFiles(paths: readonly string[]): Promise<Feed> {
  const events: FeedEvent[] = [];
  let bytes = 0;
  const source = fromFile(paths, { maxEventBytes: MAX_BYTES, onReject: 'halt', logger: terminalLogger });
  const reading = source.pipe(
    handle(({ value, origin }) => {
      bytes += value.byteLength;
      events.push({ body: Buffer.from(value.bytes), properties: { from: `${origin.hub}, line ${origin.offset}` } });
      if (bytes <= MAX_BYTES && events.length <= MAX_EVENTS) return;
      const cure = 'Give it less, or use rxhub split or rxhub send, which take any size.';
      throw new RxhubError('too-large', `The demo takes at most ${byteSize(MAX_BYTES)}, and 100,000 lines.`, { cure });
    }),
  );
  await lastValueFrom(reading, { defaultValue: undefined });
  const description = source.snapshot().name;
  if (events.length === 0) throw new RxhubError('no-input', `There is nothing to relay in ${description}.`);
  return { description, events };
}

const EVENTS = 200;
const RECORDS_PER_EVENT = 50;
/** Real exports have such faults: this event has a raw line break in a string, and that one is cut short. */
const MENDABLE_EVENT = 60;
const TRUNCATED_EVENT = 130;

const GROUP = '/SUBSCRIPTIONS/6F1C2D7A-40B3-4E59-9A11-52C8D0E7B3F4/RESOURCEGROUPS/SHOP/PROVIDERS';

interface Kind {
  readonly type: string;
  readonly names: readonly string[];
  readonly category: string;
  details(n: number): { readonly operationName: string; readonly properties: object };
}

const pick = <T>(choices: readonly T[], n: number): T => choices[n % choices.length] as T;

const KINDS: readonly Kind[] = [
  {
    type: 'MICROSOFT.WEB/SITES',
    names: ['STOREFRONT', 'CHECKOUT', 'SEARCH', 'ACCOUNTS', 'REVIEWS', 'BASKET'],
    category: 'AppServiceHTTPLogs',
    details: (n) => ({
      operationName: 'Microsoft.Web/sites/log',
      properties: {
        CsMethod: pick(['GET', 'GET', 'POST'], n),
        CsUriStem: pick(['/', '/api/cart', '/api/orders', '/products/1042', '/login'], n),
        ScStatus: pick([200, 200, 200, 304, 200, 404, 200], n),
        TimeTaken: 3 + ((n * 37) % 180),
        CIp: `203.0.113.${n % 250}`,
      },
    }),
  },
  {
    type: 'MICROSOFT.KEYVAULT/VAULTS',
    names: ['SHOP-SECRETS', 'SHOP-SIGNING', 'SHOP-PAYMENTS'],
    category: 'AuditEvent',
    details: (n) => ({
      operationName: pick(['SecretGet', 'KeySign', 'Authentication'], n),
      properties: { httpStatusCode: pick([200, 200, 200, 403], n), clientInfo: 'azsdk-js-keyvault/4.9.0' },
    }),
  },
  {
    type: 'MICROSOFT.STORAGE/STORAGEACCOUNTS',
    names: ['SHOPIMAGES', 'SHOPINVOICES', 'SHOPEXPORTS'],
    category: 'StorageRead',
    details: (n) => ({
      operationName: pick(['GetBlob', 'GetBlobProperties', 'ListBlobs'], n),
      properties: { serverLatencyMs: 2 + (n % 23), responseBodySize: (n * 7919) % 400_000, tlsVersion: 'TLS 1.3' },
    }),
  },
];

/** Made-up diagnostic logs as Azure Monitor exports them: one resource's records to an event, in an envelope. */
export function sampleFeed(): Feed {
  const resources = KINDS.flatMap((kind) => kind.names.map((name) => ({ kind, id: `${GROUP}/${kind.type}/${name}` })));
  const expected: Map<string, string[]> = new Map(resources.map(({ id }) => [id, []]));
  const start = Date.now() - EVENTS * RECORDS_PER_EVENT;
  const events = Array.from({ length: EVENTS }, (_, event): FeedEvent => {
    const { kind, id: resourceId } = pick(resources, event);
    const records = Array.from({ length: RECORDS_PER_EVENT }, (_, index) => {
      const n = event * RECORDS_PER_EVENT + index;
      const level = n % 10 === 3 ? 'Verbose' : 'Informational';
      const { operationName, properties: details } = kind.details(n);
      const time = new Date(start + n);
      const isBroken = event === MENDABLE_EVENT && index === 0;
      const properties = isBroken ? { ...details, Result: 'Error: timed out\n at checkout.js:42' } : details;
      const text = JSON.stringify({ time, category: kind.category, operationName, level, resourceId, properties });
      const isCut = event === TRUNCATED_EVENT && index === RECORDS_PER_EVENT - 1;
      if (level !== 'Verbose' && !isCut) expected.get(resourceId)?.push(text);
      return text.replace('\\n', '\n');
    });
    const body = `{"records": [${records.join(',')}]}`;
    return { body: Buffer.from(event === TRUNCATED_EVENT ? body.slice(0, -100) : body), partitionKey: resourceId };
  });
  return { description: 'sample Azure logs', events, expected };
}
