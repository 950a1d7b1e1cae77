import { lastValueFrom } from 'rxjs';
import { fromFile, handle } from '../../index.js';
import { RxhubError } from '../../support/errors.js';
import type { EventToPublish } from '../../testing/index.js';
import { byteSize } from '../support/figures.js';
import { terminalLogger } from '../support/logger.js';

export interface FeedEvent extends EventToPublish {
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
      throw new RxhubError('too-large', `The demo takes at most ${byteSize(MAX_BYTES)}, and 100,000 lines.`, {
        cure: 'Give it less, or use rxhub split or rxhub send, which take any size.',
      });
    }),
  );
  await lastValueFrom(reading, { defaultValue: undefined });
  const description = source.snapshot().name;
  if (events.length === 0) throw new RxhubError('no-input', `There is nothing to relay in ${description}.`);
  return { description, events };
}
