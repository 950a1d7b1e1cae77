import type { SplitRule } from './rules.js';

export type BuiltInRuleSet = 'azure_records' | 'json_array' | 'lines' | 'whole' | 'nsg_flow_logs' | 'vnet_flow_logs';

/** Exactly as Azure spells it: an event's own `Records` is no envelope, and what is beside it must stay. */
const RECORDS = '$["records"]';
const RECORD = `${RECORDS}[*]`;
const NSG_RULE = `${RECORD}.properties.flows[*]`;
const VNET_FLOW = `${RECORD}.flowRecords.flows[*]`;

function fieldsOf(parent: string, ...names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, `${parent}.${name}`]));
}

export const BUILT_IN: Readonly<Record<BuiltInRuleSet, readonly SplitRule[]>> = {
  azure_records: [{ type: 'array', path: RECORDS }, { type: 'array', path: '$' }, { type: 'values' }],
  json_array: [{ type: 'array', path: '$' }],
  lines: [{ type: 'lines' }],
  whole: [{ type: 'whole' }],
  nsg_flow_logs: [
    {
      when: { contains: '"NetworkSecurityGroupFlowEvent"' },
      type: 'array',
      path: `${NSG_RULE}.flows[*].flowTuples`,
      as: 'flowTuple',
      copy: {
        ...fieldsOf(RECORD, 'time', 'systemId', 'macAddress', 'category', 'resourceId', 'operationName'),
        ...fieldsOf(`${RECORD}.properties`, 'Version'),
        ...fieldsOf(NSG_RULE, 'rule'),
        ...fieldsOf(`${NSG_RULE}.flows[*]`, 'mac'),
      },
    },
  ],
  vnet_flow_logs: [
    {
      when: { contains: '"FlowLogFlowEvent"' },
      type: 'array',
      path: `${VNET_FLOW}.flowGroups[*].flowTuples`,
      as: 'flowTuple',
      copy: {
        ...fieldsOf(RECORD, 'time', 'flowLogVersion', 'flowLogGUID', 'macAddress', 'category'),
        ...fieldsOf(RECORD, 'flowLogResourceID', 'targetResourceID', 'operationName'),
        ...fieldsOf(VNET_FLOW, 'aclID'),
        ...fieldsOf(`${VNET_FLOW}.flowGroups[*]`, 'rule'),
      },
    },
  ],
};
