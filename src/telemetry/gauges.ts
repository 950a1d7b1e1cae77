import type { Attributes, BatchObservableResult, Meter, ObservableGauge } from '@opentelemetry/api';
import { createInstruments, type Instruments } from './instruments.js';

export type Observe = (gauge: ObservableGauge, value: number, attributes: Attributes) => void;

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
