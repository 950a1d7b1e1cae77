import type { Checkpoint } from '../engine/reading/transport.js';

/** What other SDKs write where they have no offset. */
const NO_OFFSET = /^(|no offset|null|@latest|-9223372036854775808)$/i;

/** The usable halves of a stored checkpoint, if it has any. A placeholder must never reach a start filter. */
export function usablePosition(stored: { offset?: unknown; sequenceNumber?: unknown }): Checkpoint | undefined {
  const offset = String(stored.offset ?? '').trim();
  const digits = String(stored.sequenceNumber ?? '').trim();
  const hasOffset = !NO_OFFSET.test(offset);
  // -1 stands before the first event. Beside the offset of a real event it can only mean "unknown".
  const isStart = digits === '-1' && (!hasOffset || /(^|:)-1$/.test(offset));
  const hasSequenceNumber = isStart || (/^\d+$/.test(digits) && Number.isSafeInteger(Number(digits)));
  if (!hasOffset && !hasSequenceNumber) return undefined;
  return { ...(hasOffset && { offset }), ...(hasSequenceNumber && { sequenceNumber: Number(digits) }) };
}
