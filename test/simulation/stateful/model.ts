// What each stateful step must come to, worked out from all of its inputs at once, with no code of rxhub's.
//
// An input or an output is `{ time, key, item }`. Each fold fires the timers that are due by `until`, and gives its
// outputs, the inputs that it rejected, its actors by key, and the time of its last message.
import { itemOf } from './items.js';

/** The stored name of the timer of `ttlMs`. */
const EXPIRY = '\uffff';

const byText = (a, b) => (a < b ? -1 : Number(a > b));
const latest = (times) => Math.max(...times);
const hasKey = ({ key }) => key !== undefined;

export function foldActor({ logic, ttlMs }, inputs, until) {
  const actors = new Map();
  const outputs = [];
  const rejected = [];
  let clock = Number.NEGATIVE_INFINITY;

  function call(key, time, callback) {
    const actor = actors.get(key) ?? { state: logic.initial(), timers: {} };
    actors.set(key, actor);
    clock = time;
    const context = {
      key,
      time,
      emit: (item) => outputs.push({ time, key, item }),
      setTimer: (name, dueAt) => Object.assign(actor.timers, { [name]: Math.max(dueAt, time + 1) }),
      clearTimer: (name) => delete actor.timers[name],
      stop: () => void actors.delete(key),
    };
    actor.state = callback(actor, context) ?? actor.state;
  }

  function fireThrough(time) {
    for (;;) {
      const due = [];
      for (const [key, { timers }] of actors) {
        for (const name in timers) if (timers[name] <= time) due.push({ key, name, dueAt: timers[name] });
      }
      if (due.length === 0) return;
      const [{ key, name, dueAt }] = due.sort(
        (a, b) => a.dueAt - b.dueAt || byText(a.key, b.key) || byText(a.name, b.name),
      );
      call(key, dueAt, ({ state }, context) => {
        context.clearTimer(name);
        return name === EXPIRY ? context.stop() : logic.onTimer(state, name, context);
      });
    }
  }

  for (const input of inputs.filter(hasKey)) {
    const { time, key, item } = input;
    fireThrough(time);
    call(key, time, ({ state }, context) => {
      if (ttlMs) context.setTimer(EXPIRY, time + ttlMs);
      return logic.isPoison?.(item) ? void rejected.push(input) : logic.onRecord(state, item, context);
    });
  }
  fireThrough(until);
  return { outputs, rejected: [...rejected, ...inputs.filter((input) => !hasKey(input))], actors, clock };
}

export function foldDistinct({ by, ttlMs }, inputs, until) {
  const expiries = new Map();
  const outputs = inputs.filter(({ time, item }) => {
    const isNew = by(item) === undefined || time >= (expiries.get(by(item)) ?? time);
    if (isNew && by(item) !== undefined) expiries.set(by(item), time + ttlMs);
    return isNew;
  });
  const kept = [...expiries].filter(([, dueAt]) => dueAt > until);
  const seen = inputs.filter(({ item }) => by(item) !== undefined).map(({ time }) => time);
  return {
    outputs,
    rejected: [],
    actors: new Map(kept.map(([value, dueAt]) => [value, { state: true, timers: { [EXPIRY]: dueAt } }])),
    clock: latest([...seen, ...[...expiries.values()].filter((dueAt) => dueAt <= until)]),
  };
}

export function foldWindows(shape, inputs, until) {
  const { maxLatenessMs, gapMs, add } = shape;
  const timed = inputs.map((input) => ({ ...input, at: maxLatenessMs === undefined ? input.time : input.item.at }));
  const isTaken = (input) => hasKey(input) && input.at >= input.time - (maxLatenessMs ?? 0);
  const windows = (gapMs === undefined ? fixedWindows : sessions)(shape, timed.filter(isTaken));
  const outputs = [];
  const actors = new Map();
  const times = inputs.filter(hasKey).map(({ time }) => time);
  for (const { key, start, end, items } of windows.sort((a, b) => a.end - b.end || byText(a.key, b.key))) {
    const value = items.reduce((sum, { n }) => add(sum, n), 0);
    const dueAt = end + (maxLatenessMs ?? 0) + (gapMs ?? 0);
    if (dueAt <= until) {
      outputs.push({ time: end - 1, key, item: itemOf({ key, start, end, value }) });
      times.push(dueAt);
    } else {
      const { state = [], timers } = actors.get(key) ?? {};
      actors.set(key, { state: [...state, [start, end, value]], timers: { ...timers, [start]: dueAt } });
    }
  }
  return { outputs, rejected: timed.filter((input) => !isTaken(input)), actors, clock: latest(times) };
}

function fixedWindows({ sizeMs, hopMs = sizeMs }, inputs) {
  const windows = new Map();
  for (const { key, at, item } of inputs) {
    for (let start = at - (at % hopMs); start + sizeMs > at; start -= hopMs) {
      const name = `${key} ${start}`;
      if (!windows.has(name)) windows.set(name, { key, start, end: start + sizeMs, items: [] });
      windows.get(name).items.push(item);
    }
  }
  return [...windows.values()];
}

function sessions({ gapMs }, inputs) {
  const windows = [];
  for (const { key, at, item } of inputs.toSorted((a, b) => byText(a.key, b.key) || a.at - b.at)) {
    const last = windows.at(-1);
    if (last?.key === key && at - (last.end - 1) <= gapMs)
      Object.assign(last, { end: at + 1, items: [...last.items, item] });
    else windows.push({ key, start: at, end: at + 1, items: [item] });
  }
  return windows;
}

/**
 * Folds the events, which may be of several partitions, through all the steps. `made` is all that a sink or the dead
 * letters must get.
 *
 * @param clockOf How far the step of that name has fired its timers, beyond what its inputs made it.
 */
export function foldLog(steps, events, clockOf) {
  const merged = events.toSorted(
    (a, b) => a.time - b.time || a.log.partitionId - b.log.partitionId || a.sequenceNumber - b.sequenceNumber,
  );
  let outputs = merged.flatMap(({ time, records }) =>
    records.filter(({ fate }) => fate !== 'drop').map((record) => ({ time, key: record.key, item: itemOf(record) })),
  );
  const folds = steps.map(({ name, fold }) => {
    const folded = fold(outputs, Math.max(clockOf(name), outputs.at(-1)?.time ?? 0));
    outputs = folded.outputs;
    return folded;
  });
  return { folds, made: [...outputs, ...folds.flatMap(({ rejected }) => rejected)] };
}
