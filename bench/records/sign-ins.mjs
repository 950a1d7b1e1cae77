import { person } from './people.mjs';

const POLICIES = [
  'Require MFA for all users',
  'Block legacy authentication',
  'Konformes Gerät erforderlich',
  'Bloquer les connexions à risque',
  'Admins – phishing-resistant MFA',
];
const APPS = ['Azure Portal', 'Office 365 Exchange Online', 'Microsoft Teams', 'Lohnbüro', '経費精算'];
const AGENTS = [
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0',
  'Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148',
  'Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0',
];

/** About 4 KB and five levels deep, like Entra ID's sign-in logs. */
export const signIns = {
  keyName: 'resourceId',
  keyOf: (digits) => `/tenants/5d1e8c42-77b0-4f3a-9e21-c0ffee${digits}/providers/Microsoft.aadiam`,
  make(chance, { id, key, time }) {
    const user = person(chance);
    const [tenantId, correlationId] = [chance.guid(), chance.guid(id)];
    const errorCode = chance.pick([0, 0, 0, 0, 50074, 50126]);
    return {
      time,
      resourceId: key,
      operationName: 'Sign-in activity',
      category: chance.pick(['SignInLogs', 'SignInLogs', 'NonInteractiveUserSignInLogs']),
      tenantId,
      resultType: String(errorCode),
      durationMs: chance.below(900),
      callerIpAddress: user.address,
      correlationId,
      identity: user.name,
      Level: 4,
      location: user.place.countryOrRegion,
      ...chance.someOf({ operationVersion: '1.0', resultSignature: 'None', resultDescription: 'Other', tags: [] }),
      properties: {
        id: chance.guid(),
        createdDateTime: time,
        userDisplayName: user.name,
        userPrincipalName: user.email,
        userId: user.id,
        appId: chance.guid(),
        appDisplayName: chance.pick(APPS),
        ipAddress: user.address,
        status: { errorCode, additionalDetails: 'MFA requirement satisfied by claim in the token' },
        clientAppUsed: chance.pick(['Browser', 'Mobile Apps and Desktop clients']),
        userAgent: chance.pick(AGENTS),
        deviceDetail: device(chance, user),
        location: {
          ...user.place,
          geoCoordinates: { latitude: chance.below(7e6) / 1e5, longitude: (chance.below(3e7) - 15e6) / 1e5 },
        },
        correlationId,
        conditionalAccessStatus: errorCode ? 'failure' : 'success',
        appliedConditionalAccessPolicies: chance.several(2, 6, () => policy(chance)),
        authenticationDetails: chance.several(1, 3, (index) => authenticationStep(chance, index)),
        isInteractive: chance.below(3) > 0,
        tokenIssuerName: '',
        tokenIssuerType: 'AzureAD',
        processingTimeInMilliseconds: 40 + chance.below(300),
        riskDetail: 'none',
        riskLevelAggregated: chance.pick(['none', 'none', 'low', 'high']),
        riskLevelDuringSignIn: 'none',
        riskState: 'none',
        resourceDisplayName: 'Windows Azure Service Management API',
        resourceId: chance.guid(),
        resourceTenantId: tenantId,
        homeTenantId: tenantId,
        authenticationRequirement: chance.pick(['multiFactorAuthentication', 'singleFactorAuthentication']),
        userType: chance.pick(['Member', 'Member', 'Guest']),
        ...chance.someOf(extras(chance)),
      },
    };
  },
};

const device = (chance, user) => ({
  deviceId: chance.guid(),
  displayName: `Laptop – ${user.name}`,
  operatingSystem: chance.pick(['Windows10', 'Ios 18.1', 'MacOs', 'Linux']),
  browser: `Chrome ${120 + chance.below(12)}.0.0`,
  ...chance.someOf({ isCompliant: chance.below(9) > 0, isManaged: true, trustType: 'Azure AD joined' }),
});

const policy = (chance) => ({
  id: chance.guid(),
  displayName: chance.pick(POLICIES),
  enforcedGrantControls: chance.several(0, 2, () => chance.pick(['Block', 'Mfa', 'RequireCompliantDevice'])),
  enforcedSessionControls: [],
  result: chance.pick(['success', 'notApplied', 'reportOnlyNotApplied']),
  conditionsSatisfied: chance.below(32),
  conditionsNotSatisfied: chance.pick([0, 1, 16]),
});

const authenticationStep = (chance, index) => ({
  authenticationStepDateTime: `2025-01-06T00:00:${10 + chance.below(50)}.${1e6 + chance.below(9e6)}+00:00`,
  authenticationMethod: chance.pick(['Previously satisfied', 'Password', 'Mobile app notification']),
  succeeded: chance.below(10) > 0,
  authenticationStepResultDetail: 'Requirement satisfied by claim in the token',
  authenticationStepRequirement: index ? 'Multifactor authentication' : 'Primary authentication',
});

const extras = (chance) => ({
  originalRequestId: chance.guid(),
  sessionId: chance.guid(),
  authenticationProcessingDetails: [
    { key: 'Legacy TLS (TLS 1.0, 1.1, 3DES)', value: 'False' },
    { key: 'Oauth Scope Info', value: '["user_impersonation","openid","profile"]' },
  ],
  networkLocationDetails: [{ networkType: 'trustedNamedLocation', networkNames: ['Büro Köln', 'VPN'] }],
  authenticationRequirementPolicies: [{ requirementProvider: 'multiConditionalAccess', detail: 'Conditional Access' }],
  sessionLifetimePolicies: [{ expirationRequirement: 'signInFrequencyPeriodicReauthentication', detail: null }],
  riskEventTypes: chance.several(0, 2, () => chance.pick(['unfamiliarFeatures', 'anonymizedIPAddress'])),
  mfaDetail: { authMethod: 'Mobile app notification', authDetail: null },
  privateLinkDetails: {},
  flaggedForReview: false,
  autonomousSystemNumber: 64496 + chance.below(16),
  crossTenantAccessType: 'none',
  uniqueTokenIdentifier: chance.guid().replaceAll('-', '').slice(0, 22),
});
