/**
 * For each time that a partition passed from one of `tenures` to the next, how many records both stored.
 * A tenure has its `partition`, and the numbers of the records that it `stored`.
 */
export function repeatsOfHandovers(tenures) {
  const busy = tenures.filter(({ stored }) => stored.length > 0);
  return busy.flatMap((before, index) => {
    const after = busy.slice(index + 1).find(({ partition }) => partition === before.partition);
    const storedAgain = new Set(after?.stored);
    return after ? before.stored.filter((n) => storedAgain.has(n)).length : [];
  });
}
