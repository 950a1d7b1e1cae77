import { APP_PREFIX, standardLog } from '../../dist/cli/bench/standard-log.js';

/** Exactly 1,000 bytes of ASCII, like App Service logs. They are those of `rxhub bench`. */
export const logs = {
  keyName: 'resourceId',
  keyOf: (digits) => APP_PREFIX + digits,
  make: (chance, { id, key, time }) => standardLog({ id, resourceId: key, time }, chance.below(255)),
};
