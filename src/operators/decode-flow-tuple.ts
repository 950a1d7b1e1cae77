import { Draft } from '../records/edits/draft.js';
import { flowTupleAsObject } from '../records/flow-tuple.js';
import { compileEditPath, compilePath, sliceAt } from '../records/path.js';
import { edited, type Payload } from '../records/payload.js';
import { counted } from '../support/units.js';
import { type Doubt, payloadStep, type RecordOperator } from './step.js';

const TUPLE = '$.flowTuple';
const TUPLE_PATH = compilePath(TUPLE);
const TUPLE_EDIT_PATH = compileEditPath(TUPLE);

const FINDS_NONE: Doubt<Payload> = {
  isDispelledBy: ({ value }) => typeof value.get(TUPLE) === 'object',
  afterRecords: 10_000,
  warning: (records) =>
    `found no flow tuple in ${counted(records, 'record')}. Split with nsg_flow_logs or vnet_flow_logs before it.`,
};

/**
 * Puts an object with named fields in the place of the `flowTuple` text of an NSG or VNet flow log. Empty fields are
 * left out. A record with anything else there passes unchanged.
 *
 * @example source.pipe(splitRecords(['vnet_flow_logs']), decodeFlowTuple())
 */
export function decodeFlowTuple(): RecordOperator<unknown, Payload> {
  return payloadStep(
    'decodeFlowTuple',
    (record) => {
      const tuple = sliceAt(record.value, TUPLE_PATH);
      const fields = tuple && flowTupleAsObject(tuple);
      if (!fields) return record;
      const draft = Draft.of(record.value);
      draft.set(TUPLE_EDIT_PATH, fields);
      return record.replace(edited(record.value, draft));
    },
    FINDS_NONE,
  );
}
