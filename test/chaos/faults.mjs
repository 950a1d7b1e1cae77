import { setTimeout as sleep } from 'node:timers/promises';

/** Each is given the world, the fleet, a replica that is delivering, a store and a duration, and resolves when it is over. */
const FAULTS = {
  'kill -9': ({ fleet, replica }) => fleet.replace(replica, 'SIGKILL'),
  SIGTERM: ({ fleet, replica }) => fleet.replace(replica, 'SIGTERM'),
  async SIGSTOP({ replica, durationMs }) {
    replica.state = 'frozen';
    await lasting(durationMs, freeze(replica.child.pid));
    replica.state = 'running';
  },
  'cut connections': ({ world, replica }) => world.proxyOf(replica.slot).dropConnections(),
  'black hole': ({ world, replica, durationMs }) =>
    lasting(durationMs, world.proxyOf(replica.slot).silenceConnections()),
  throttling: async ({ world, durationMs }) => lasting(durationMs, await world.throttle()),
  'storage outage': ({ store, durationMs }) => lasting(durationMs, store.proxy.refuseConnections()),
  // What is written meanwhile lands late, perhaps after its writer has given up.
  'storage freeze': ({ store, durationMs }) => lasting(durationMs, freeze(store.pid)),
};

/** Nothing ends it but rxhub's own timeouts. It comes last, so that no later fault can come to the rescue. */
const ENDLESS_BLACK_HOLE = {
  name: 'endless black hole',
  strike: ({ world, replica }) => void world.proxyOf(replica.slot).silenceConnections(),
};

export const FAULT_NAMES = Object.keys(FAULTS);

/** Deals from shuffled decks, so that every kind comes once before any comes twice. */
export function planFaults(random, { faults, longestFaultMs, endsInBlackHole }) {
  const deck = [];
  return Array.from({ length: faults }, (_, index) => {
    if (deck.length === 0) deck.push(...FAULT_NAMES);
    const [name] = deck.splice(random.between(0, deck.length - 1), 1);
    return {
      ...(endsInBlackHole && index === faults - 1 ? ENDLESS_BLACK_HOLE : { name, strike: FAULTS[name] }),
      delayMs: random.between(0, 500),
      durationMs: random.between(300, longestFaultMs),
      choice: random.next(),
    };
  });
}

async function lasting(durationMs, end) {
  await sleep(durationMs);
  await end();
}

const frozen = new Set();

function freeze(pid) {
  process.kill(pid, 'SIGSTOP');
  frozen.add(pid);
  return () => frozen.delete(pid) && process.kill(pid, 'SIGCONT');
}

/** A frozen process cannot see that its parent has gone. */
export function thawAll() {
  for (const pid of frozen) process.kill(pid, 'SIGCONT');
  frozen.clear();
}
