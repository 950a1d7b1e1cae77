import { identity, retry, Subject, tap } from 'rxjs';
import { Tally } from '../../src/engine/status.js';
import { batchWindow } from '../../src/operators/batch-window.js';
import { filterValue } from '../../src/operators/filter-value.js';
import { flatMapValue } from '../../src/operators/flat-map-value.js';
import { groupByKey } from '../../src/operators/group-by-key.js';
import { handle } from '../../src/operators/handle.js';
import { sendBatches } from '../../src/operators/send-batches.js';
import { splitRecords } from '../../src/operators/split-records.js';
import { hubSource } from '../../src/sources/hub-source.js';
import { createStoreGroup } from '../../src/stores/store-group.js';
import { STALL_TIMEOUT_MS, Tenure } from './checker.js';
import { SEND_TIMEOUT_MS, simulatedSink } from './sink.js';
import { NAMES } from './store.js';

const BUG = new Error('Simulated: a callback threw.');

/** The real source, consumer group and operators, between a simulated hub, store and sinks. */
export class Replica {
  state: 'running' | 'draining' | 'ended' | 'crashed' = 'running';
  readonly clock;
  readonly source;
  readonly maxBufferBytes;
  /** Behind `snapshot().counts`, and cheap enough to read at every step. */
  tally = new Tally();
  /** The latest one for each partition. */
  readonly tenures = new Map();
  readonly confirmed = { deliver: 0, reject: 0 };
  readonly openSinks = new Set();
  /** When it last reported a retry or a stall. */
  explainedAt = 0;
  #hasBug = false;
  readonly #lookUps = [];
  /** The step in which the bug is. */
  #thrower;
  readonly #stop = new Subject();
  #subscription;

  constructor(
    readonly world,
    readonly name,
  ) {
    this.clock = world.clock.forProcess();
    this.maxBufferBytes = world.random.pick([1, 2 ** 18, 2 ** 22, 2 ** 27]);
    const endpoint = { system: 'eventhubs', name: 'in', address: 'simulated' };
    this.source = hubSource(endpoint, this.options(), async (scope) => this.connect(scope), this.clock);
    this.source.events.subscribe(({ type, message }) => {
      world.trace(`${name}: ${message}`);
      if (type === 'retrying' || type === 'stalled') this.explainedAt = this.clock.now();
    });
  }

  options() {
    const { random, startPosition, timing } = this.world;
    return {
      startPosition,
      balanceIntervalMs: timing.balanceIntervalMs,
      maxBufferBytes: this.maxBufferBytes,
      checkpointIntervalMs: random.pick([10, 1000, 5000]),
      stallTimeoutMs: STALL_TIMEOUT_MS,
      drainOn: this.#stop,
      deadLetter: simulatedSink(this.world, this, 'reject'),
      logger: { debug() {}, info() {}, warn() {}, error() {} },
    };
  }

  /** Those between the split and the batches. */
  steps() {
    return [this.world.random.chance(0.3) ? this.lookUp() : identity, ...this.filterAndKey()];
  }

  filterAndKey() {
    return [filterValue((record) => record.get('$.fate') !== 'drop'), groupByKey('$.key')];
  }

  lookUp() {
    const { random } = this.world;
    const lookUp = async (record) => {
      await this.clock.sleep(random.between(1, 50));
      this.#mayThrow(step);
      return record;
    };
    const step = flatMapValue(lookUp, { concurrency: random.pick([1, 16]) });
    this.#lookUps.push(step);
    return step;
  }

  start() {
    const { random, checker } = this.world;
    const window = { maxEvents: random.pick([1, 5, 1000]), lingerMs: random.pick([0, 100, 2000]) };
    const retriesEarly = random.chance(0.3);
    const steps = this.steps();
    const retryAt = random.between(0, steps.length);
    const check = tap(() => this.#mayThrow(check));
    const above = steps.slice(0, retryAt);
    this.#thrower = random.pick([check, ...above.filter((step) => this.#lookUps.includes(step))]);
    const pipeline = this.source.pipe(
      tap({ subscribe: () => checker.runBegins?.() }),
      tap(({ origin, upstream }) => {
        this.tally = upstream.tally;
        checker.admitted(origin, this);
      }),
      splitRecords(['azure_records']),
      ...above,
      check,
      retriesEarly ? retry({ delay: (error) => this.#failed(error, 'closed') }) : identity,
      ...steps.slice(retryAt),
      random.chance(0.8) ? batchWindow(window) : identity,
      this.#lastStep(),
      retriesEarly ? identity : retry({ delay: (error) => this.#failed(error, 'ending') }),
    );
    this.#subscription = pipeline.subscribe({ complete: () => this.#end('ended') });
  }

  get isDead() {
    return this.state === 'crashed';
  }

  get isDraining() {
    return this.state === 'draining';
  }

  drain() {
    this.state = 'draining';
    this.#stop.next(undefined);
  }

  unsubscribe() {
    this.#subscription.unsubscribe();
    this.#end('ended');
  }

  /** Nothing that it does from here on reaches the world, though what it has sent may still land. */
  crash() {
    this.#end('crashed');
    this.#subscription.unsubscribe();
  }

  throwInCallback() {
    this.#hasBug = true;
  }

  /** A replica has the rest of the step to act on the news. */
  lose(tenure, state = 'ending') {
    if (tenure?.state !== 'held') return;
    tenure.state = state;
    if (state === 'ending') this.world.endingTenures.push(tenure);
  }

  #lastStep() {
    const { random, weather } = this.world;
    const sink = simulatedSink(this.world, this, 'deliver');
    const options = { timeoutMs: SEND_TIMEOUT_MS, concurrency: random.pick([1, 4, 64]) };
    if (random.chance(0.7)) return sendBatches(sink, options);
    const slowMs = random.pick([50, 700]);
    weather.count('slow handler');
    const work = async (input, context) => {
      await sink.send({ records: input.records ?? [input] }, context, slowMs);
    };
    return handle(work, options);
  }

  #mayThrow(step) {
    if (step !== this.#thrower || !this.#hasBug || !this.world.weather.isStormy) return;
    this.#hasBug = false;
    throw BUG;
  }

  /** Emits to subscribe again at once, or completes. */
  #failed(error, state) {
    const isBug = error === BUG || error.cause === BUG;
    const isExpected = isBug || (error.code === 'drain-timeout' && !this.world.hasSettled);
    this.world.checker.require(isExpected, 'weather is retried', () => error.stack);
    this.world.trace(`${this.name} failed: ${error.message}`);
    this.world.weather.count(state === 'closed' ? 'retry() above the last step' : 'retry()');
    for (const tenure of this.tenures.values()) this.lose(tenure, state);
    return isBug && this.state === 'running' ? [0] : [];
  }

  #end(state) {
    this.world.checker.require(state === 'crashed' || this.state !== 'running' || this.#subscription.closed, 'runs on');
    this.state = state;
    for (const tenure of this.tenures.values()) this.lose(tenure);
  }

  /** The real group, with an ear on what it tells the source. */
  connect(scope) {
    const { clock } = this;
    const { hub, store, timing } = this.world;
    const client = hub.clientFor(this);
    const [namespace, eventHub, consumerGroup] = NAMES;
    const names = { namespace, eventHub, consumerGroup, ownerId: this.name, takesWholeHub: scope === 'hub' };
    const real = createStoreGroup({ store: store.clientFor(this), client, clock, ...names, ...timing });
    const taken = (tenure) => {
      if (tenure) tenure.isTaken = true;
      this.lose(tenure);
    };
    const overhear = (listener) => ({
      ...listener,
      assigned: (partitionId) => {
        this.lose(this.tenures.get(partitionId));
        this.tenures.set(partitionId, new Tenure(clock.now(), hub.logs[partitionId].checkpoint >= 0));
        listener.assigned(partitionId);
      },
      recalled: (partitionId) => {
        this.world.weather.count('hand-over');
        this.tenures.get(partitionId).isRecalled = true;
        return listener.recalled(partitionId);
      },
      revoked: (partitionId, reason) => {
        taken(this.tenures.get(partitionId));
        listener.revoked(partitionId, reason);
      },
    });
    const group = {
      join: (listener) => real.join(overhear(listener)),
      confirm: async (partitionId) => {
        const tenure = this.tenures.get(partitionId);
        const isOurs = await real.confirm(partitionId);
        if (!isOurs) taken(tenure);
        return isOurs;
      },
      surrender: (partitionId) => {
        taken(this.tenures.get(partitionId));
        real.surrender(partitionId);
      },
      load: (partitionId) => real.load(partitionId),
      fence: async (partitionId) => {
        const tenure = this.tenures.get(partitionId);
        const { checkpoint, commit } = await real.fence(partitionId);
        return {
          checkpoint,
          commit(content) {
            tenure.isCommitting = tenure.state !== 'over';
            return commit(content);
          },
        };
      },
      windDown: () => real.windDown(),
      leave: () => real.leave(),
    };
    return { client, group };
  }
}
