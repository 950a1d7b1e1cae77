import { person } from './people.mjs';

const OPERATIONS = ['Update user', 'Add member to group', 'Update conditional access policy', 'Consent to application'];

/** About 2.5 KB, like Entra ID's audit logs, whose old and new values are JSON inside strings: thick with escapes. */
export const audit = {
  keyName: 'resourceId',
  keyOf: (digits) => `/tenants/0b7a41d9-3c6e-42f8-8d15-decade${digits}/providers/Microsoft.aadiam`,
  make(chance, { id, key, time }) {
    const user = person(chance);
    const operationName = chance.pick(OPERATIONS);
    return {
      time,
      resourceId: key,
      operationName,
      category: 'AuditLogs',
      tenantId: chance.guid(),
      durationMs: chance.below(900),
      callerIpAddress: user.address,
      correlationId: chance.guid(id),
      Level: 4,
      ...chance.someOf({ operationVersion: '1.0', resultSignature: 'None', identity: user.name }),
      properties: {
        activityDateTime: time,
        activityDisplayName: operationName,
        result: chance.pick(['success', 'success', 'success', 'failure']),
        loggedByService: 'Core Directory',
        initiatedBy: { user: { id: user.id, displayName: user.name, userPrincipalName: user.email, roles: [] } },
        targetResources: chance.several(1, 2, () => target(chance)),
        requestbody: inString(chance, { scope: `/groups/${chance.guid()}`, settings: inString(chance, rule(chance)) }),
        ...chance.someOf({
          resultReason: 'The request was approved.\r\nSee "Audit" for more.',
          additionalDetails: [{ key: 'User-Agent', value: 'python-requests/2.32.3' }],
          operationType: 'Update',
          scriptPath: `C:\\Users\\${user.name}\\sync.ps1`,
        }),
      },
    };
  },
};

const inString = (chance, value) => JSON.stringify(chance.arrange(value));

const target = (chance) => ({
  id: chance.guid(),
  type: chance.pick(['User', 'Group', 'Policy']),
  modifiedProperties: chance.several(1, 3, () => ({
    displayName: chance.pick(['ConditionalAccessPolicy', 'AssignedLicense', 'StrongAuthenticationMethod']),
    oldValue: chance.below(3) ? inString(chance, [rule(chance)]) : null,
    newValue: inString(chance, [rule(chance)]),
  })),
  ...chance.someOf({ administrativeUnits: [], groupType: 'unifiedGroups' }),
});

const rule = (chance) => ({
  id: chance.guid(),
  state: chance.pick(['enabled', 'disabled']),
  owner: person(chance).name,
  users: { include: chance.several(0, 2, () => chance.guid()), exclude: [] },
  controls: chance.several(1, 2, () => chance.pick(['mfa', 'block', 'compliantDevice'])),
});
