// The user's code in a stateful pipeline. The real steps and the model both call it.
import { crc32 } from 'node:zlib';
import { GRAIN_MS } from '../hub.js';

/** What any step reads in any value: an event's record, an actor's output or a window, as it is or from its JSON. */
export function itemOf(value) {
  const plain = value.bytes ? JSON.parse(value.bytes.toString()) : value;
  if (plain.id) return { id: plain.id, at: plain.at, n: plain.n ?? crc32(plain.id) };
  const [start, end] = [plain.start, plain.end].map((date) => new Date(date).getTime());
  return { id: `${plain.key}[${start},${end})`, at: end - 1, n: plain.value };
}

/** Differs if the numbers come in another order. */
export const mix = (hash, n) => crc32(`${hash},${n}`);

/** Keeps every id and passes each record on, so its state can be judged even where times cannot. */
export const ROLL = {
  initial: () => [],
  onRecord(ids, item, { emit }) {
    ids.push(item.id);
    emit(item);
  },
};

/** Does all that an actor can, as its hash says. One message too many, too few or out of turn changes all that follows. */
export const JUGGLER = {
  initial: () => ({ hash: 0 }),
  isPoison: ({ n }) => n % 13 === 0,
  onRecord(state, { id, at, n }, { time, emit, setTimer, clearTimer, stop }) {
    const hash = mix(state.hash, n + time);
    const roll = (sides) => mix(hash, sides) % sides;
    for (let ordinal = roll(3); ordinal > 0; ordinal--) emit({ id: `${id}.${ordinal}`, at, n: mix(hash, ordinal) });
    if (roll(2) === 0) setTimer(['once', 'also', 'twice'][roll(9) % 3], time + GRAIN_MS * roll(24));
    if (roll(7) === 0) clearTimer('once');
    if (roll(11) === 0) stop();
    if (roll(4) === 0) return { hash };
    state.hash = hash;
  },
  onTimer(state, name, { key, time, emit, setTimer, stop }) {
    state.hash = mix(state.hash, name + time);
    if (state.hash % 5 > 0) emit({ id: `${key}@${name}@${time}@${state.hash}`, at: time, n: state.hash });
    if (name === 'twice') setTimer('once', time + GRAIN_MS * (state.hash % 8));
    else if (state.hash % 3 === 0) stop();
  },
};
