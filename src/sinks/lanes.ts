/** Each lane's records, in the order given. */
export function byLane<R>(
  records: readonly R[],
  laneOf: (record: R) => string | undefined,
): Map<string | undefined, R[]> {
  const lanes = new Map<string | undefined, R[]>();
  for (const record of records) {
    const lane = laneOf(record);
    const others = lanes.get(lane);
    if (others) others.push(record);
    else lanes.set(lane, [record]);
  }
  return lanes;
}
