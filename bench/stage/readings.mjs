// Every reading is a function of its number, so the verifier needs no copy of what was sent.
const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;
const READINGS_A_MINUTE = 12;

const deviceName = (device) => `meter-${String(device).padStart(7, '0')}`;
const wattsOf = (id) => (Math.imul(id, 0x85ebca6b) >>> 8) % 5000;

/** Events of about 150 bytes from meters that report in turn, each to one partition. Nothing is to come of them. */
export class Readings {
  /** A run is a multiple of this many. */
  unit = 1;

  constructor({ keys, partitions, scale }) {
    this.devices = Math.ceil(keys * scale);
    this.partitions = partitions;
    this.recordBytes = Readings.prototype.message.call(this, 0).length;
  }

  /** The `count` readings from `first` on, as a list for each partition. */
  messages({ first, count }) {
    const byPartition = Array.from({ length: this.partitions }, () => []);
    for (let id = first; id < first + count; id++) {
      byPartition[(id % this.devices) % this.partitions].push(this.message(id));
    }
    return byPartition;
  }

  message(id) {
    return JSON.stringify({
      deviceId: deviceName(id % this.devices),
      sequence: Math.floor(id / this.devices),
      site: 'westeurope/plant-7',
      firmware: '4.12.1',
      volts: 225 + (id % 100) / 10,
      hertz: 50,
      watts: wattsOf(id),
      status: 'ok',
    });
  }

  outputCount() {
    return 0;
  }
}

/**
 * A replay of yesterday, keyed by device, of which each device's count and sum for each minute are to come. A run lasts
 * whole minutes and ends halfway through one, so it closes the windows that the last run left open, and leaves as many.
 */
export class TimedReadings extends Readings {
  #originMs = Math.floor((Date.now() - DAY_MS) / MINUTE_MS) * MINUTE_MS;

  constructor(shape) {
    super(shape);
    this.unit = this.devices * READINGS_A_MINUTE;
  }

  message(id) {
    const timestamp = this.#originMs + Math.floor(((id + this.unit / 2) * MINUTE_MS) / this.unit);
    return { key: deviceName(id % this.devices), value: super.message(id), timestamp };
  }

  outputCount({ count }) {
    return count / READINGS_A_MINUTE;
  }

  /** Throws unless `events` are exactly the windows that `range` closes: each once, byte for byte, and with its key. */
  verify(range, events) {
    const missing = new Set(this.results(range).map(({ partitionKey, body }) => `${partitionKey} ${body}`));
    for (const { partitionKey, body } of events) {
      if (!missing.delete(`${partitionKey} ${body}`)) throw new Error(`A window is wrong, or repeated: ${body}`);
    }
    for (const window of missing) throw new Error(`A window was lost: ${window}`);
  }

  /** The events that a correct relay sends for `range`. */
  results({ first, count }) {
    const results = [];
    for (let minute = first / this.unit; minute < (first + count) / this.unit; minute++) {
      const [from, to] = [Math.max(0, minute - 0.5) * this.unit, (minute + 0.5) * this.unit];
      for (let device = 0; device < this.devices; device++) {
        const total = { deviceId: deviceName(device), start: this.#originMs + minute * MINUTE_MS, count: 0, watts: 0 };
        for (let id = from + device; id < to; id += this.devices) {
          total.count++;
          total.watts += wattsOf(id);
        }
        results.push({ partitionKey: total.deviceId, body: JSON.stringify(total) });
      }
    }
    return results;
  }
}
