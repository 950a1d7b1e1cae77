import { RxhubError } from '../../support/errors.js';

/**
 * The refusal of a group in which one reader needs every partition, and another wants a share.
 *
 * @param takesWholeHub Whether we are the first of those.
 * @param rival The other's name.
 */
export function groupIsShared(takesWholeHub: boolean, rival: string): RxhubError {
  const problem = takesWholeHub
    ? `This pipeline keeps state for the whole hub, but "${rival}" shares out the partitions of its consumer group.`
    : `"${rival}" keeps state for the whole hub, so it cannot share its consumer group with this pipeline.`;
  const cure = 'Stop that reader first, or give each a consumerGroup of its own.';
  return new RxhubError('state-group-shared', problem, { setting: 'consumerGroup', cure });
}
