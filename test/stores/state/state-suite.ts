import { expect, onTestFinished, test } from 'vitest';
import type { StateHeader, StoredActor, StoredState } from '../../../src/engine/state/store.js';
import type { StateBackend } from '../../../src/stores/state/backend.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { PART_BYTES } from '../../../src/stores/state/segments.js';
import { type Clock, systemClock } from '../../../src/support/clock.js';
import { GROUP } from '../store-suite.js';

export const STOLEN = { code: 'partition-stolen' };

/** A fence that closes waits only briefly for its last writes. On a busy machine, a test must wait longer. */
export const patientClock: Clock = { ...systemClock, after: (ms, run) => systemClock.after(ms * 60, run) };

export const headerAt = (sequenceNumber: number, steps = ['sum']): StateHeader => ({
  clock: 1_800_000_000_000 + sequenceNumber,
  positions: [{ partitionId: '0', sequenceNumber, offset: String(sequenceNumber * 100), furthest: sequenceNumber }],
  steps: steps.map((name) => ({ name, kind: 'actor', shape: {}, version: 1 })),
});

export const actor = (key: string, state?: string, timers: StoredActor['timers'] = [], step = 'sum'): StoredActor => ({
  step,
  key,
  state,
  timers,
});

export async function actorsOf(state: StoredState): Promise<StoredActor[]> {
  const actors: StoredActor[] = [];
  for await (const block of state.actors()) actors.push(...block);
  return actors;
}

export async function take(journal: Journal, unit = 'hub') {
  const fence = await journal.fence(unit, async () => {});
  onTestFinished(() => fence.close());
  return fence;
}

export async function stored(journal: Journal, unit = 'hub') {
  const state = await journal.read(unit);
  return { header: state.header, actors: await actorsOf(state) };
}

/** What holds in memory, in files and in blobs. `create` makes an empty store. */
export function stateSuite(create: () => unknown): void {
  async function fresh() {
    const store = (await create()) as { stateOf(group: typeof GROUP): StateBackend };
    const journalOf = (group = GROUP) => new Journal(store.stateOf(group), patientClock);
    return { journalOf, journal: journalOf(), shelf: store.stateOf(GROUP).shelf('hub') };
  }

  /** With one commit, whose one part is `part`. */
  async function filled() {
    const made = await fresh();
    const fence = await take(made.journal);
    await fence.commit(headerAt(1), [actor('a', '1'), actor('b', '2')]);
    await fence.close();
    const [part] = await made.shelf.list();
    return { ...made, part };
  }

  test('a unit has no state until its first commit', async () => {
    const { journal } = await fresh();
    expect(await stored(journal)).toEqual({ header: undefined, actors: [] });
    const fence = await take(journal);
    expect([fence.header, await actorsOf(fence), await journal.units()]).toEqual([undefined, [], []]);
    await fence.commit(headerAt(1), []);
    expect(await journal.units()).toEqual(['hub']);
  });

  test('the next owner finds the last header, and the last change to each actor', async () => {
    const { journal, journalOf } = await fresh();
    const fence = await take(journal);
    await fence.commit(headerAt(1), [actor('c', '1'), actor('b', '1', [['quiet', 5]]), actor('a', '1')]);
    await fence.commit(headerAt(2), [actor('a', '2'), actor('c'), actor('a', '3'), actor('a', '', [], 'other')]);
    const next = await take(journalOf());
    expect(next.header).toEqual(headerAt(2));
    expect(await actorsOf(next)).toEqual([
      actor('a', '', [], 'other'),
      actor('a', '3'),
      actor('b', '1', [['quiet', 5]]),
    ]);
  });

  test('units and groups are kept apart, and the case of a name does not matter', async () => {
    const { journal, journalOf } = await fresh();
    for (const unit of ['1', '10']) await (await take(journal, unit)).commit(headerAt(1), [actor(unit, '1')]);
    expect((await stored(journal, '1')).actors).toEqual([actor('1', '1')]);
    expect((await journalOf({ ...GROUP, eventHubName: 'LOGS' }).units()).sort()).toEqual(['1', '10']);
    expect(await journalOf({ ...GROUP, consumerGroup: 'Default' }).units()).toEqual([]);
  });

  test('any string comes back as it was', async () => {
    const { journal } = await fresh();
    const odd = ['', '\0', '\n', '"\\', '__proto__', '\u2028', '\ud800', '\ud801', '😀', '\udc00', '\ufeff', '\ufffd'];
    const actors = odd.map((text) => actor(text, text, [[text, -0.5]], text));
    await (await take(journal)).commit(headerAt(1, odd), actors);
    expect(await stored(journal)).toEqual({ header: headerAt(1, odd), actors });
  });

  test('no object is large, even if one actor is', async () => {
    const { journal, shelf } = await fresh();
    const actors = [actor('a', '1'), actor('b', '€'.repeat(PART_BYTES)), actor('c', '1')];
    await (await take(journal)).commit(headerAt(1), actors);
    for (const name of await shelf.list()) expect((await shelf.read(name)).length).toBeLessThan(PART_BYTES + 100);
    expect((await stored(journal)).actors).toEqual(actors);
  });

  test('a former owner cannot commit, and what it tried to is deleted', async () => {
    const { journal, journalOf, shelf } = await fresh();
    const former = await take(journal);
    const next = await take(journalOf());
    for (const at of [1, 2]) await expect(former.commit(headerAt(at), [actor('a', '1')])).rejects.toMatchObject(STOLEN);
    await former.close();
    await next.commit(headerAt(3), [actor('b', '1')]);
    await next.sweep();
    expect(await stored(journal)).toEqual({ header: headerAt(3), actors: [actor('b', '1')] });
    expect(await shelf.list()).toHaveLength(1);
  });

  test("one that pauses after asking whether it is the owner cannot void its successor's fence", async () => {
    const { journal, journalOf } = await filled();
    let successor: Awaited<ReturnType<typeof take>>;
    const paused = journal.fence('hub', async () => {
      if (successor) throw new Error('not ours');
      successor = await take(journalOf());
    });
    await expect(paused).rejects.toThrow('not ours');
    await successor.commit(headerAt(2), []);
  });

  test('reading disturbs no owner', async () => {
    const { journal, journalOf, shelf } = await filled();
    const fence = await take(journal);
    const head = await shelf.readHead();
    await stored(journalOf());
    expect(await shelf.readHead()).toEqual(head);
    await fence.commit(headerAt(2), []);
  });

  test('many commits leave few objects', async () => {
    const { journal, shelf } = await fresh();
    const fence = await take(journal);
    for (let at = 0; at < 100; at++) await fence.commit(headerAt(at), [actor(String(at % 2), String(at))]);
    await fence.close();
    expect((await shelf.list()).length).toBeLessThan(100);
    expect(await stored(journal)).toEqual({ header: headerAt(99), actors: [actor('0', '98'), actor('1', '99')] });
  });

  const flipped = (bytes: Buffer) => Buffer.from(bytes.map((byte, at) => (at === bytes.length - 5 ? byte ^ 1 : byte)));
  const newer = (bytes: Buffer) => Buffer.from(bytes.toString().replace('rxhub-state 1', 'rxhub-state 2'));
  const FAULTS = [
    ['is empty', () => Buffer.alloc(0), 'state-damaged', /Restore .*rxhub state delete/],
    ['is cut short', (bytes: Buffer) => bytes.subarray(0, -3), 'state-damaged', /Restore .*rxhub state delete/],
    ['has a flipped bit', flipped, 'state-damaged', /Restore .*rxhub state delete/],
    ['is from a later release', newer, 'state-too-new', /Upgrade rxhub/],
  ] as const;

  const refusal = (code: string, place: string, cure = /rxhub state delete/) => ({
    code,
    kind: 'fatal',
    message: expect.stringContaining(place),
    cure: expect.stringMatching(cure),
  });

  test.each(FAULTS)('a head that %s is refused and left alone, and can be erased', async (_, spoil, code, cure) => {
    const { journal, shelf } = await filled();
    const { bytes, tag } = await shelf.readHead();
    await shelf.swapHead(spoil(bytes), tag);
    await expect(take(journal)).rejects.toMatchObject(refusal(code, shelf.placeOf('head'), cure));
    expect((await shelf.readHead()).bytes).toEqual(spoil(bytes));
    await journal.erase('hub');
    expect([await stored(journal), await shelf.list()]).toEqual([{ header: undefined, actors: [] }, []]);
  });

  test.each(FAULTS)('a part that %s is refused and left alone', async (_, spoil, code, cure) => {
    const { journal, shelf, part } = await filled();
    const spoilt = spoil(await shelf.read(part));
    await shelf.delete(part);
    await shelf.create(part, spoilt);
    const fence = await take(journal);
    await expect(actorsOf(fence)).rejects.toMatchObject(refusal(code, shelf.placeOf(part), cure));
    await fence.close();
    expect(await shelf.read(part)).toEqual(spoilt);
  });

  test('a missing part is refused before anything is written', async () => {
    const { journal, shelf, part } = await filled();
    await shelf.delete(part);
    const head = await shelf.readHead();
    await expect(take(journal)).rejects.toMatchObject(refusal('state-damaged', shelf.placeOf(part)));
    expect(await shelf.readHead()).toEqual(head);
  });

  test('a step can be dropped, and the rest stays', async () => {
    const { journal, shelf } = await fresh();
    const fence = await take(journal);
    await fence.commit(headerAt(1, ['sum', 'old']), [actor('a', '1'), actor('a', 'private', [], 'old')]);
    await journal.drop('hub', 'old');
    await expect(fence.commit(headerAt(2), [])).rejects.toMatchObject(STOLEN);
    expect(await stored(journal)).toEqual({ header: headerAt(1), actors: [actor('a', '1')] });
    for (const name of await shelf.list()) expect(String(await shelf.read(name))).not.toContain('private');
  });

  test('erasing voids the fence', async () => {
    const { journal } = await filled();
    const fence = await take(journal);
    await journal.erase('hub');
    await expect(fence.commit(headerAt(2), [])).rejects.toMatchObject(STOLEN);
    expect(await journal.units()).toEqual([]);
  });
}
