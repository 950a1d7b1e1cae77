import type { Attributes, BatchObservableResult, Counter, Histogram, Meter, ObservableGauge } from '@opentelemetry/api';

export type Instruments = Readonly<ReturnType<typeof createInstruments>>;
export type Observe = (gauge: ObservableGauge, value: number, attributes: Attributes) => void;

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
const FRACTIONS = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1];

/** Every metric's name and unit. Those under `messaging.` are OpenTelemetry's conventions. */
function createInstruments(meter: Meter) {
  const counter = (name: string, unit: string, description: string): Counter =>
    meter.createCounter(name, { unit, description });
  const records = (name: string, description: string): Counter =>
    counter(`rxhub.records.${name}`, '{record}', description);
  const histogram = (name: string, unit: string, description: string, bounds: number[]): Histogram =>
    meter.createHistogram(name, { unit, description, advice: { explicitBucketBoundaries: bounds } });
  const gauge = (name: string, unit: string, description: string): ObservableGauge =>
    meter.createObservableGauge(name, { unit, description });

  return {
    consumed: counter('messaging.client.consumed.messages', '{message}', 'Events admitted'),
    sent: counter('messaging.client.sent.messages', '{message}', 'Records in attempts to send'),
    operationDuration: histogram('messaging.client.operation.duration', 's', 'Sends and checkpoints', SECONDS),
    processDuration: histogram('messaging.process.duration', 's', 'From admission to the last settling', SECONDS),
    made: records('made', 'Records made from events'),
    delivered: records('delivered', 'Records delivered'),
    dropped: records('dropped', 'Records dropped on purpose'),
    rejected: records('rejected', 'Records rejected as bad data'),
    abandoned: records('abandoned', 'Records left to be read again'),
    repaired: records('repaired', 'Invalid records that were mended'),
    bytesIn: counter('rxhub.bytes.in', 'By', 'Bodies of the events admitted'),
    bytesOut: counter('rxhub.bytes.out', 'By', 'Records that a sink has confirmed'),
    wireBytesOut: counter('rxhub.bytes.wire', 'By', 'Requests that carried those records'),
    late: records('late', 'Records too late for a window, among those rejected'),
    behind: counter('rxhub.clock.events_behind', '{event}', "Events that turned up behind the log's clock"),
    inFlight: meter.createUpDownCounter('rxhub.records.in_flight', {
      unit: '{record}',
      description: 'Not settled yet',
    }),
    windows: counter('rxhub.windows.closed', '{window}', 'Batch windows, by why they closed'),
    fill: histogram('rxhub.batch.fill', '1', 'How full each batch was of its events or bytes', FRACTIONS),
    retries: counter('rxhub.retries', '{attempt}', 'Failed attempts that will be made again'),
    throttles: counter('rxhub.throttles', '{attempt}', 'Attempts refused because the service was busy'),
    stalls: counter('rxhub.stalls', '{report}', 'Reports of a partition that stands still'),
    gauges: {
      lagEvents: gauge('rxhub.partition.lag.events', '{event}', 'Events in the hub that are not done'),
      lagTime: gauge('rxhub.partition.lag.time', 's', 'The age of the oldest event that is not done'),
      checkpointAge: gauge('rxhub.checkpoint.age', 's', 'Since the checkpoint was last written'),
      bufferUsage: gauge('rxhub.buffer.usage', 'By', 'The budget in use'),
      bufferLimit: gauge('rxhub.buffer.limit', 'By', 'The budget'),
      stateKeys: gauge('rxhub.state.keys', '{key}', 'Keys that a step has state for'),
      stateSize: gauge('rxhub.state.size', 'By', 'What a step keeps, as maxStateBytes counts it'),
      stateLimit: gauge('rxhub.state.limit', 'By', 'maxStateBytes'),
      timers: gauge('rxhub.state.timers', '{timer}', 'Timers that are set, and windows that are open'),
      clockLag: gauge('rxhub.clock.lag', 's', "How far the log's clock is behind the hub's time"),
      spoolSize: gauge('rxhub.spool.size', 'By', 'What waits in a disk queue'),
    },
  };
}

const byMeter: WeakMap<Meter, Gauges> = new WeakMap();

/**
 * Asks every live run for its gauges at each collection. The SDK repeats a gauge's last value for ever, so the lag of a
 * partition that has moved to another replica would keep an alert firing: a series that has ended is set to zero.
 */
export class Gauges {
  readonly instruments: Instruments;
  readonly runs: Set<(observe: Observe) => void> = new Set();
  #observed: [ObservableGauge, Attributes][] = [];

  static of(meter: Meter): Gauges {
    const gauges = byMeter.get(meter) ?? new Gauges(meter);
    byMeter.set(meter, gauges);
    return gauges;
  }

  private constructor(meter: Meter) {
    this.instruments = createInstruments(meter);
    meter.addBatchObservableCallback((result) => this.#collect(result), Object.values(this.instruments.gauges));
  }

  #collect(result: BatchObservableResult): void {
    // Within one collection, a series' last observation is the one that counts.
    for (const [gauge, attributes] of this.#observed) result.observe(gauge, 0, attributes);
    this.#observed = [];
    for (const report of this.runs) {
      report((gauge, value, attributes) => {
        result.observe(gauge, value, attributes);
        this.#observed.push([gauge, attributes]);
      });
    }
  }
}
