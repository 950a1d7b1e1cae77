import type { Counter, Histogram, Meter, ObservableGauge, UpDownCounter } from '@opentelemetry/api';

export interface Instruments {
  readonly consumed: Counter;
  readonly sent: Counter;
  readonly operationDuration: Histogram;
  readonly processDuration: Histogram;
  readonly made: Counter;
  readonly delivered: Counter;
  readonly dropped: Counter;
  readonly rejected: Counter;
  readonly abandoned: Counter;
  readonly repaired: Counter;
  readonly inFlight: UpDownCounter;
  readonly windows: Counter;
  readonly fill: Histogram;
  readonly retries: Counter;
  readonly throttles: Counter;
  readonly stalls: Counter;
  readonly gauges: Readonly<
    Record<'lagEvents' | 'lagTime' | 'checkpointAge' | 'bufferUsage' | 'bufferLimit' | 'spoolSize', ObservableGauge>
  >;
}

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
const FRACTIONS = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1];

/** Every metric's name and unit. Those under `messaging.` are OpenTelemetry's conventions. */
export function createInstruments(meter: Meter): Instruments {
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
      spoolSize: gauge('rxhub.spool.size', 'By', 'What waits in a disk queue'),
    },
  };
}
