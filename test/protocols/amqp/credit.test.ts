import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Credit, MAX_CREDIT } from '../../../src/protocols/amqp/credit.js';

const MB = 2 ** 20;

/** A link whose peer sends as much as it is told to. */
function link() {
  const credit = new Credit();
  const state = {
    outstanding: 0,
    flows: 0,
    now: 0,
    request(freeBytes) {
      credit.freeBytes = freeBytes;
      const added = credit.grant();
      state.outstanding += added;
      if (added > 0) state.flows++;
    },
    receive(count, bytesEach, { gapMs = 0, freeBytes = 64 * MB } = {}) {
      for (let sent = 0; sent < count; sent++) {
        expect(state.outstanding).toBeGreaterThan(0);
        state.outstanding--;
        state.now += gapMs;
        credit.spend(1, bytesEach, state.now);
        state.request(freeBytes);
      }
    },
  };
  return state;
}

describe('Credit', () => {
  it.each([
    [0, 0],
    [1, 1],
    [2 * MB, 2],
    [1000 * MB, 4],
  ])('with %d bytes free, starts at %d', (freeBytes, expected) => {
    const peer = link();
    peer.request(freeBytes);
    expect(peer.outstanding).toBe(expected);
  });

  it('does not pile up, however often an idle link is asked', () => {
    const peer = link();
    for (let round = 0; round < 1000; round++) peer.request(64 * MB);
    expect([peer.outstanding, peer.flows]).toEqual([4, 1]);
  });

  it('keeps a busy link at least half full, with few flow frames', () => {
    const peer = link();
    peer.request(64 * MB);
    peer.receive(10_000, 200);
    peer.flows = 0;
    for (let round = 0; round < 10 * MAX_CREDIT; round++) {
      peer.receive(1, 200);
      expect(peer.outstanding).toBeGreaterThanOrEqual(MAX_CREDIT / 2);
    }
    expect(peer.flows).toBe(20);
  });

  it('holds little for a trickle, even one that follows a flood', () => {
    const peer = link();
    peer.request(64 * MB);
    peer.receive(10_000, 10);
    peer.receive(10_000, 10, { gapMs: 200 });
    expect(peer.outstanding).toBeLessThanOrEqual(16);
  });

  it('believes the first large event at once', () => {
    const peer = link();
    peer.request(8 * MB);
    peer.receive(10_000, 10, { freeBytes: 8 * MB });
    peer.receive(peer.outstanding, MB, { freeBytes: 8 * MB });
    expect(peer.outstanding).toBeLessThanOrEqual(8);
  });

  it('never exceeds its limit, adds nothing without room, and always lets one event in with some', () => {
    const step = fc.record({ free: fc.nat(8 * MB), size: fc.nat(MB), gapMs: fc.nat(2000), count: fc.nat(40) });
    fc.assert(
      fc.property(fc.boolean(), fc.array(step), (isBusy, steps) => {
        const peer = link();
        if (isBusy) {
          peer.request(64 * MB);
          peer.receive(2 * MAX_CREDIT, 10);
        }
        for (const { free, size, gapMs, count } of steps) {
          const before = peer.outstanding;
          peer.request(free);
          if (free === 0) expect(peer.outstanding).toBe(before);
          else peer.receive(count, size, { gapMs, freeBytes: free });
          expect(peer.outstanding).toBeLessThanOrEqual(MAX_CREDIT);
        }
      }),
    );
  });
});
