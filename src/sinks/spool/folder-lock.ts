import { RxhubError } from '../../support/errors.js';
import { tryLockFolder, type Unlock } from '../files/lock.js';

export type { Unlock };

export async function lockFolder(folder: string): Promise<Unlock> {
  const unlock = await tryLockFolder(folder);
  if (unlock) return unlock;
  throw new RxhubError('spool-in-use', `Another process or sink is using the queue in ${folder}.`, {
    setting: 'path',
    cure: 'Give each one a path of its own.',
  });
}
