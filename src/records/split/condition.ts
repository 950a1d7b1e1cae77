import { ByteSlice } from '../../core/byte-slice.js';
import type { Origin } from '../../core/delivery.js';
import { outline } from '../outline.js';
import { compilePath, keyAt } from '../path.js';
import type { SplitCondition } from './rules.js';

/** What a condition can read of an event, besides its body. */
export type EventFacts = Pick<Origin, 'hub' | 'properties'>;

/** In two parts, so that a body is inflated only if a rule may apply to it. */
export interface Condition {
  holdsForEvent(event: EventFacts): boolean;
  holdsForBody(body: Buffer): boolean;
}

export function compileCondition({ source, properties = {}, contains, matches, fields }: SplitCondition): Condition {
  const hubs = source === undefined ? undefined : [source].flat().map((hub) => hub.toLowerCase());
  const expectedProperties = Object.entries(properties);
  const needle = contains === undefined ? undefined : Buffer.from(contains);
  const pattern = matches === undefined ? undefined : new RegExp(matches);
  const expectedFields = Object.entries(fields ?? {}).map(([path, value]) => ({ path: compilePath(path), value }));

  function hasFields(body: Buffer): boolean {
    const json = outline(new ByteSlice(body));
    return expectedFields.every(({ path, value }) => keyAt(json, path) === String(value));
  }

  return {
    holdsForEvent: (event) =>
      (!hubs || hubs.includes(event.hub.toLowerCase())) &&
      expectedProperties.every(
        ([name, value]) => Object.hasOwn(event.properties, name) && String(event.properties[name]) === String(value),
      ),
    holdsForBody: (body) =>
      (!needle || body.includes(needle)) && (!pattern || pattern.test(body.toString())) && (!fields || hasFields(body)),
  };
}
