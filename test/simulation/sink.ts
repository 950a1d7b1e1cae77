import { badWeather } from './weather.js';

export const SEND_TIMEOUT_MS = 5000;

/** Takes the records whose fate is `fate`: 'deliver' for the pipe's own sink, 'reject' for its dead letters. */
export function simulatedSink({ weather, random, checker }, replica, fate) {
  const { sleep } = replica.clock;
  // What a timer gives was read under no tenure.
  const read = (delivery) => ({
    ...checker.read(delivery),
    delivery,
    tenure: delivery.origin.properties.readUnder?.().tenure,
  });
  const store = (records) => {
    for (const record of records) checker.arrived(record, fate);
  };
  const confirm = (records) => {
    replica.confirmed[fate] += records.length;
    for (const record of records) checker.confirmed(record, replica);
  };

  return {
    open: async () => void replica.openSinks.add(fate),
    close: async () => void replica.openSinks.delete(fate),

    // It ignores the signal, as a real send must once it is on the wire.
    async send(batch, { signal }, slowMs = 0) {
      const all = batch.records.map(read);
      for (const record of all) checker.sending(record);
      for (const { delivery } of all.filter((record) => record.fate === 'reject' && fate === 'deliver')) {
        delivery.reject('simulated bad data');
      }
      const records = all.filter((record) => record.fate !== 'reject' || fate === 'reject');

      const isSent = weather.isReachable('sink', replica);
      const isLate = weather.strikes('send lands late');
      await sleep(isLate ? random.between(SEND_TIMEOUT_MS, 4 * SEND_TIMEOUT_MS) : slowMs + weather.latencyMs());
      if (!isSent || weather.strikes('failed send')) throw badWeather('send-failed');
      if (weather.strikes('throttling')) throw badWeather('server-busy', 'throttled');
      if (weather.strikes('partial send')) {
        const part = records.slice(0, random.between(0, records.length));
        store(part);
        confirm(part);
        for (const { delivery } of part) delivery.ack();
        throw badWeather('send-failed');
      }
      store(records);
      await sleep(weather.latencyMs());
      if (weather.strikes('lost confirmation')) throw badWeather('connection-lost');
      if (!signal.aborted) confirm(records);
    },
  };
}
