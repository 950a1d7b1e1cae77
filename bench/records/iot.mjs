/** About 150 bytes: one reading of a meter. */
export const iot = {
  keyName: 'deviceId',
  keyOf: (digits) => `meter-${digits}`,
  make: (chance, { id, key, time }) => ({
    id,
    deviceId: key,
    time,
    watts: chance.below(5000),
    volts: (2200 + chance.below(200)) / 10,
    status: chance.pick(['ok', 'ok', 'ok', 'low']),
    ...chance.someOf({ rssi: -30 - chance.below(60), on: true, amps: chance.several(1, 3, () => chance.below(32)) }),
  }),
};
