import { createHash } from 'node:crypto';

const POLICIES = [
  'Require MFA for all users',
  'Block legacy authentication',
  'Require a compliant device',
  'Block risky sign-ins',
];

function guid(seed) {
  const hex = createHash('sha256').update(seed).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** A made-up record of about 4 KB, shaped like Entra ID's sign-in logs. */
export function signIn(number) {
  const time = new Date(Date.UTC(2025, 0, 6, 9, 30, 0, number * 37)).toISOString();
  const [tenantId, correlationId, id] = [guid('tenant'), guid(`correlation ${number}`), guid(`sign-in ${number}`)];
  const [user, ipAddress] = [number % 97, `203.0.113.${number % 251}`];
  return {
    time,
    resourceId: `/tenants/${tenantId}/providers/Microsoft.aadiam`,
    operationName: 'Sign-in activity',
    operationVersion: '1.0',
    category: 'SignInLogs',
    tenantId,
    resultType: '0',
    resultSignature: 'None',
    durationMs: 0,
    callerIpAddress: ipAddress,
    correlationId,
    identity: `User ${user}`,
    Level: 4,
    location: 'NL',
    properties: {
      id,
      createdDateTime: time,
      userDisplayName: `User ${user}`,
      userPrincipalName: `user-${user}@example.com`,
      userId: guid(`user ${user}`),
      appId: guid(`app ${number % 7}`),
      appDisplayName: 'Azure Portal',
      ipAddress,
      status: { errorCode: 0, additionalDetails: 'MFA requirement satisfied by claim in the token' },
      clientAppUsed: 'Browser',
      userAgent: 'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0',
      deviceDetail: {
        deviceId: guid(`device ${user}`),
        displayName: `LAPTOP-${user}`,
        operatingSystem: 'Windows10',
        browser: 'Chrome 131.0.0',
        isCompliant: true,
        isManaged: true,
        trustType: 'Azure AD joined',
      },
      location: {
        city: 'Amsterdam',
        state: 'Noord-Holland',
        countryOrRegion: 'NL',
        geoCoordinates: { latitude: 52.37403 + user / 1000, longitude: 4.88969 },
      },
      correlationId,
      conditionalAccessStatus: 'success',
      appliedConditionalAccessPolicies: POLICIES.map((displayName, index) => ({
        id: guid(displayName),
        displayName,
        enforcedGrantControls: [index % 2 ? 'Block' : 'Mfa'],
        enforcedSessionControls: [],
        result: index % 2 ? 'notApplied' : 'success',
        conditionsSatisfied: 3,
        conditionsNotSatisfied: index % 2 ? 16 : 0,
      })),
      originalRequestId: id,
      isInteractive: true,
      tokenIssuerName: '',
      tokenIssuerType: 'AzureAD',
      authenticationProcessingDetails: [
        { key: 'Legacy TLS (TLS 1.0, 1.1, 3DES)', value: 'False' },
        { key: 'Oauth Scope Info', value: '["user_impersonation","openid","profile"]' },
        { key: 'Is CAE Token', value: 'False' },
      ],
      networkLocationDetails: [{ networkType: 'trustedNamedLocation', networkNames: ['Head office'] }],
      processingTimeInMilliseconds: 40 + (number % 300),
      riskDetail: 'none',
      riskLevelAggregated: 'none',
      riskLevelDuringSignIn: 'none',
      riskState: 'none',
      riskEventTypes: [],
      resourceDisplayName: 'Windows Azure Service Management API',
      resourceId: guid('resource'),
      resourceTenantId: tenantId,
      homeTenantId: tenantId,
      authenticationDetails: ['Primary authentication', 'Multifactor authentication'].map((requirement) => ({
        authenticationStepDateTime: time,
        authenticationMethod: 'Previously satisfied',
        succeeded: true,
        authenticationStepResultDetail: 'Requirement satisfied by claim in the token',
        authenticationStepRequirement: requirement,
      })),
      authenticationRequirement: 'multiFactorAuthentication',
      userType: 'Member',
      flaggedForReview: false,
      autonomousSystemNumber: 64496,
      crossTenantAccessType: 'none',
      uniqueTokenIdentifier: id.replaceAll('-', '').slice(0, 22),
    },
  };
}
