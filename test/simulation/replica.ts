import { identity, retry, Subject, tap } from 'rxjs';
import { Tally } from '../../src/engine/counts.js';
import { batchWindow } from '../../src/operators/batch-window.js';
import { filterValue } from '../../src/operators/filter-value.js';
import { flatMapValue } from '../../src/operators/flat-map-value.js';
import { groupByKey } from '../../src/operators/group-by-key.js';
import { sendBatches } from '../../src/operators/send-batches.js';
import { splitRecords } from '../../src/operators/split-records.js';
import { hubSource } from '../../src/sources/hub-source.js';
import { createStoreGroup } from '../../src/stores/store-group.js';
import { STALL_TIMEOUT_MS, Tenure } from './checker.js';
import { sleep } from './clock.js';
import { SEND_TIMEOUT_MS, simulatedSink } from './sink.js';
import { NAMES } from './store.js';

const BUG = new Error('Simulated: a callback threw.');

/** The real source, consumer group and operators, between a simulated hub, store and sinks. */
export class Replica {
  state: 'running' | 'draining' | 'ended' | 'crashed' = 'running';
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
  readonly #stop = new Subject();
  readonly #subscription;
  readonly #world;

  constructor(
    world,
    readonly name,
  ) {
    const { random, checker, trace } = world;
    this.#world = world;
    this.maxBufferBytes = random.pick([1, 2 ** 18, 2 ** 22, 2 ** 27]);
    const options = {
      startPosition: world.startPosition,
      balanceIntervalMs: world.timing.balanceIntervalMs,
      maxBufferBytes: this.maxBufferBytes,
      checkpointIntervalMs: random.pick([10, 1000, 5000]),
      stallTimeoutMs: STALL_TIMEOUT_MS,
      drainOn: this.#stop,
      deadLetter: simulatedSink(world, this, 'reject'),
      logger: { debug() {}, info() {}, warn() {}, error() {} },
    };
    this.source = hubSource('in', options, async () => this.#connect());
    this.source.events.subscribe(({ type, message }) => {
      trace(`${name}: ${message}`);
      if (type === 'retrying' || type === 'stalled') this.explainedAt = Date.now();
    });

    const window = { maxEvents: random.pick([1, 5, 1000]), lingerMs: random.pick([0, 100, 2000]) };
    const lookUp = (record) => sleep(random.between(1, 50)).then(() => record);
    const steps = this.source.pipe(
      tap(({ origin, flow }) => {
        this.tally = flow.tally;
        checker.admitted(origin);
      }),
      splitRecords(['azure_records']),
      random.chance(0.3) ? flatMapValue(lookUp, { concurrency: random.pick([1, 16]) }) : identity,
      tap(() => this.#mayThrow()),
      filterValue((record) => record.get('$.fate') !== 'drop'),
      groupByKey('$.key'),
      random.chance(0.8) ? batchWindow(window) : identity,
      sendBatches(simulatedSink(world, this, 'deliver'), {
        timeoutMs: SEND_TIMEOUT_MS,
        concurrency: random.pick([1, 4, 64]),
      }),
      retry({ delay: (error) => this.#failed(error) }),
    );
    this.#subscription = steps.subscribe({ complete: () => this.#end('ended') });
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
  lose(tenure) {
    if (tenure?.state !== 'held') return;
    tenure.state = 'ending';
    this.#world.endingTenures.push(tenure);
  }

  #mayThrow() {
    if (!this.#hasBug || !this.#world.weather.isStormy) return;
    this.#hasBug = false;
    throw BUG;
  }

  /** Emits to subscribe again at once, or completes. */
  #failed(error) {
    const isExpected = error === BUG || (error.code === 'drain-timeout' && !this.#world.hasSettled);
    this.#world.checker.require(isExpected, 'weather is retried', () => error.stack);
    this.#world.trace(`${this.name} failed: ${error.message}`);
    for (const tenure of this.tenures.values()) this.lose(tenure);
    return error === BUG && this.state === 'running' ? [0] : [];
  }

  #end(state) {
    this.#world.checker.require(
      state === 'crashed' || this.state !== 'running' || this.#subscription.closed,
      'runs on',
    );
    this.state = state;
    for (const tenure of this.tenures.values()) this.lose(tenure);
  }

  /** The real group, with an ear on what it tells the source. */
  #connect() {
    const { hub, store, timing } = this.#world;
    const client = hub.clientFor(this);
    const [namespace, eventHub, consumerGroup] = NAMES;
    const place = { namespace, eventHub, consumerGroup, ownerId: this.name };
    const group = createStoreGroup({ store: store.clientFor(this), client, ...place, ...timing });
    const join = group.join.bind(group);
    group.join = (listener) =>
      join({
        began: (partitionCount) => listener.began(partitionCount),
        recalled: (partitionId) => listener.recalled(partitionId),
        failed: (error) => listener.failed(error),
        assigned: (partitionId) => {
          this.lose(this.tenures.get(partitionId));
          this.tenures.set(partitionId, new Tenure());
          listener.assigned(partitionId);
        },
        revoked: (partitionId, reason) => {
          this.lose(this.tenures.get(partitionId));
          listener.revoked(partitionId, reason);
        },
      });
    const confirm = group.confirm.bind(group);
    group.confirm = async (partitionId) => {
      const tenure = this.tenures.get(partitionId);
      const isOurs = await confirm(partitionId);
      if (!isOurs) this.lose(tenure);
      return isOurs;
    };
    return { client, group };
  }
}
