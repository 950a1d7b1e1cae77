// Makes up a pipeline. Each step has its `fold`, for the model, and its `operator`, for one replica.
import { actor } from '../../../src/operators/actor.js';
import { distinctValue } from '../../../src/operators/distinct-value.js';
import { groupByKey } from '../../../src/operators/group-by-key.js';
import { timeWindow } from '../../../src/operators/time-window.js';
import { badWeather } from '../weather.js';
import { itemOf, JUGGLER, mix, ROLL } from './items.js';
import { foldActor, foldDistinct, foldWindows } from './model.js';

const CALL_TIMEOUT_MS = 2000;
const POISON = new Error('Simulated: this record is poison.');

const KINDS = {
  actor: (name, random) => actorStep(name, { logic: JUGGLER, ttlMs: random.pick([undefined, 1000, 8000]) }),
  'tumbling window': (name, random) => windowStep(name, random, { sizeMs: random.pick([250, 2000, 15_000]), add: mix }),
  'hopping window': (name, random) =>
    windowStep(name, random, { sizeMs: 5000, hopMs: random.pick([1000, 2000]), add: mix }),
  'session window': (name, random) =>
    windowStep(name, random, { gapMs: random.pick([0, 500, 4000]), add: (sum, n) => sum + n }),
  distinctValue(name, random) {
    const [values, ttlMs] = [random.pick([5, 60]), random.pick([250, 3000, 20_000])];
    const by = ({ n }) => (n % 10 === 0 ? undefined : `value-${n % values}`);
    return {
      name,
      fold: (inputs, until) => foldDistinct({ by, ttlMs }, inputs, until),
      operator: () => distinctValue({ name, ttlMs, by: (value) => by(itemOf(value)) }),
    };
  },
};

const groupOf = ({ n }) => `group-${n % 4}`;
const REGROUPING = {
  label: 'groupByKey',
  fold: (inputs) => ({ outputs: inputs.map((input) => ({ ...input, key: groupOf(input.item) })), rejected: [] }),
  operator: () => groupByKey((value) => groupOf(itemOf(value))),
};
const LOOK_UP = {
  label: 'flatMapValue',
  fold: (outputs) => ({ outputs, rejected: [] }),
  operator: (replica) => replica.lookUp(),
};

export const STEP_KINDS = Object.keys(KINDS);
export const ROLL_STEP = 'roll';

export function inventPipeline({ random, weather }, hasRoll) {
  const maybe = (chance, step) => (random.chance(chance) ? [step] : []);
  const steps = Array.from({ length: random.between(hasRoll ? 0 : 1, 3) }, (_, index) => {
    const kind = random.pick([...STEP_KINDS, 'actor']);
    weather.count(kind);
    const step = KINDS[kind](`${kind} ${index}`, random);
    return [...maybe(0.2, REGROUPING), step, ...maybe(0.2, LOOK_UP)];
  }).flat();
  return [...maybe(0.3, LOOK_UP), ...(hasRoll ? [actorStep(ROLL_STEP, { logic: ROLL })] : []), ...steps];
}

function windowStep(name, random, { add, ...shape }) {
  const maxLatenessMs = random.pick([undefined, 0, 3000, 6000]);
  const options = {
    name,
    ...shape,
    maxLatenessMs,
    time: maxLatenessMs === undefined ? undefined : (value) => itemOf(value).at,
    initial: () => 0,
    reduce: (sum, value) => add(sum, itemOf(value).n),
    merge: add,
  };
  return {
    name,
    fold: (inputs, until) => foldWindows({ ...shape, maxLatenessMs, add }, inputs, until),
    operator: () => timeWindow(options),
  };
}

/** How it is called differs from one replica to the next, and must change no result. */
function actorStep(name, { logic, ttlMs }) {
  const onRecord = (state, value, context) => {
    const item = itemOf(value);
    if (logic.isPoison?.(item)) throw POISON;
    return logic.onRecord(state, item, context);
  };
  return {
    name,
    initial: logic.initial(),
    fold: (inputs, until) => foldActor({ logic, ttlMs }, inputs, until),
    operator(replica) {
      const { wrap, options } = replica.world.random.pick([synchronously, asynchronously, eitherWay])(replica);
      const callbacks = { onRecord: wrap(onRecord), onTimer: logic.onTimer && wrap(logic.onTimer) };
      return actor({ name, ttlMs, initial: logic.initial, ...callbacks, ...options });
    },
  };
}

const synchronously = () => ({ wrap: (callback) => callback });

/** An attempt does its work first, so one that fails has changed its state, set timers and emitted. */
function asynchronously(replica) {
  const { random, weather, checker } = replica.world;
  const slowestMs = random.pick([2, 30, 300]);
  weather.count('async actor');
  const wrap =
    (callback) =>
    async (...message) => {
      const next = callback(...message);
      await replica.clock.sleep(weather.strikes('call times out') ? 2 * CALL_TIMEOUT_MS : random.between(1, slowestMs));
      if (weather.strikes('failed call')) throw badWeather('call-failed');
      checker.active(replica);
      return next;
    };
  return { wrap, options: { concurrency: random.pick([1, 4, 64]), timeoutMs: CALL_TIMEOUT_MS, onError: 'reject' } };
}

/** As behind a cache: only some calls wait, and no option says that any will. */
function eitherWay({ world: { random, weather }, clock }) {
  const wrap = (callback) => (state, message, context) => {
    const isPoison = typeof message !== 'string' && JUGGLER.isPoison(itemOf(message));
    if (isPoison || random.chance(0.8)) return callback(state, message, context);
    return clock.sleep(random.between(1, 100)).then(() => {
      if (weather.strikes('failed call')) throw badWeather('call-failed');
      return callback(state, message, context);
    });
  };
  return { wrap };
}
