import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { expectNoSecrets, failureOf, resolve } from './support.js';

const KEY = 'c2VjcmV0+a2V5/dGV4dA==';
const HOST = 'acme.servicebus.windows.net';
const ENDPOINT = `Endpoint=sb://${HOST}/`;
const STRING = `${ENDPOINT};SharedAccessKeyName=app;SharedAccessKey=${KEY}`;
const SAS = `SharedAccessSignature sr=acme&sig=${encodeURIComponent(KEY)}&se=1&skn=app`;
const byString = { connectionString: STRING, eventHub: 'logs' };
const byName = { namespace: 'acme', eventHub: 'logs' };
const principal = { tenantId: 'acme.onmicrosoft.com', clientId: 'id', clientSecret: KEY };

describe('a connection string', () => {
  it.each([
    ['as the portal gives it', STRING],
    ['with a last semicolon and a line end', `${STRING};\r\n`],
    ['in the quotes of an env file', `"${STRING}"`],
    [
      'in lower case, with spaces',
      `endpoint = sb://ACME.servicebus.windows.net ; sharedaccesskeyname=app; sharedaccesskey=${KEY}`,
    ],
    ['in another order', `SharedAccessKey=${KEY};SharedAccessKeyName=app;${ENDPOINT}`],
    ['with the same hub as its EntityPath', `${STRING};EntityPath=LOGS`],
  ])('is read %s', (_how, connectionString) => {
    expect(resolve({ connectionString, eventHub: 'logs' })).toMatchObject({
      host: HOST,
      eventHub: 'logs',
      signIn: { kind: 'key', name: 'app', key: KEY },
      address: { host: HOST, port: 5671 },
      tls: { minVersion: 'TLSv1.2', rejectUnauthorized: true },
      warnings: [],
    });
  });

  it('names the hub by its EntityPath', () => {
    expect(resolve({ connectionString: `${STRING};EntityPath=audit` }).eventHub).toBe('audit');
  });

  it('may hold a SAS token', () => {
    const { signIn } = resolve({ connectionString: `${ENDPOINT};SharedAccessSignature=${SAS}`, eventHub: 'logs' });
    expect(signIn).toEqual({ kind: 'sas', setting: 'connectionString', token: SAS });
  });
});

describe('a namespace', () => {
  it.each([
    ['acme', HOST],
    ['Acme.ServiceBus.Windows.Net', HOST],
    [`sb://${HOST}/`, HOST],
    [`https://${HOST}:443/`, HOST],
    ['acme.servicebus.chinacloudapi.cn', 'acme.servicebus.chinacloudapi.cn'],
    ['localhost', 'localhost'],
  ])('written %s is %s', (namespace, host) => {
    expect(resolve({ ...byName, namespace })).toMatchObject({ host, address: { host, port: 5671 } });
  });

  it.each([
    [{}, 'identity', 'credential'],
    [{ managedIdentity: false }, 'identity', 'credential'],
    [{ managedIdentity: true }, 'identity', 'managedIdentity'],
    [{ servicePrincipal: principal }, 'identity', 'servicePrincipal'],
    [{ namedKey: { name: 'app', key: KEY } }, 'key', 'namedKey'],
    [{ sasToken: SAS }, 'sas', 'sasToken'],
  ])('signs in with %j', (options, kind, setting) => {
    expect(resolve({ ...byName, ...options }).signIn).toMatchObject({ kind, setting });
  });

  it("with a named key makes Kafka's password", () => {
    const { signIn } = resolve({ ...byName, protocol: 'kafka', namedKey: { name: 'app', key: KEY } });
    expect(signIn.connectionString).toBe(STRING);
  });
});

describe('what is dialled', () => {
  const emulator = (endpoint) => ({
    connectionString: `Endpoint=sb://${endpoint};SharedAccessKeyName=a;SharedAccessKey=${KEY};UseDevelopmentEmulator=True`,
  });

  it.each([
    [{ webSockets: true }, HOST, 443],
    [{ proxy: 'http://proxy.example:3128' }, HOST, 443],
    [{ customEndpointAddress: 'https://gateway.example:443' }, 'gateway.example', 443],
    [{ customEndpointAddress: 'gateway' }, 'gateway', 5671],
    [{ protocol: 'kafka' }, HOST, 9093],
    [{ protocol: 'kafka', brokers: ['one:1', 'two:2'] }, 'one', 1],
    [emulator('localhost'), 'localhost', 5672],
    [emulator('localhost:7000'), 'localhost', 7000],
    [{ ...emulator('localhost:7000'), protocol: 'kafka' }, 'localhost', 9092],
  ])('with %j is %s:%i', (options, host, port) => {
    expect(resolve({ ...byString, ...options }).address).toMatchObject({ host, port });
  });

  it('does not change the host that checkpoints are filed under', () => {
    expect(resolve({ ...byString, customEndpointAddress: 'gateway.example:9000' }).host).toBe(HOST);
    expect(resolve({ ...byString, ...emulator('localhost:7000') })).toMatchObject({
      host: 'localhost',
      tls: undefined,
    });
  });
});

it('warns when certificates go unchecked', () => {
  const { warnings, tls } = resolve({ ...byString, tls: { insecureSkipVerify: true } });
  expect(warnings).toEqual([expect.stringContaining('tls.insecureSkipVerify')]);
  expect(tls.rejectUnauthorized).toBe(false);
});

it.each([
  ['namespace', /is missing/, { eventHub: 'logs' }],
  ['connectionString', /is undefined.*environment/, { connectionString: undefined, eventHub: 'logs' }],
  ['eventHub', /is missing/, { connectionString: STRING }],
  ['eventHub', /another hub/, { connectionString: `${STRING};EntityPath=audit`, eventHub: 'logs' }],
  ['eventHub', /not the name of a hub/, { ...byString, eventHub: STRING }],
  ['connectionString', /is empty/, { ...byString, connectionString: ' ' }],
  ['connectionString', /no SharedAccessKeyName/, { ...byString, connectionString: ENDPOINT }],
  ['connectionString', /no SharedAccessKey\./, { ...byString, connectionString: STRING.replace(KEY, '') }],
  ['connectionString', /no Endpoint/, { ...byString, connectionString: STRING.replace(ENDPOINT, '') }],
  ['connectionString', /Endpoint is not an address/, { ...byString, connectionString: STRING.replace(HOST, '<NS>') }],
  ['connectionString', /Name=value/, { ...byString, connectionString: `${STRING};EntityPa` }],
  ['connectionString', /both/, { ...byString, connectionString: `${STRING};SharedAccessSignature=${SAS}` }],
  ['connectionString', /storage account/, { ...byString, connectionString: `AccountName=a;AccountKey=${KEY}` }],
  ['namespace', /not a host name/, { ...byName, namespace: STRING }],
  ['namespace', /not the one in connectionString/, { ...byString, namespace: 'other' }],
  ['servicePrincipal', /cannot be combined with connectionString/, { ...byString, servicePrincipal: principal }],
  ['managedIdentity', /cannot be combined/, { ...byName, servicePrincipal: principal, managedIdentity: true }],
  ['servicePrincipal.clientId', /is missing/, { ...byName, servicePrincipal: { ...principal, clientId: undefined } }],
  ['servicePrincipal.clientSecret', /is empty/, { ...byName, servicePrincipal: { ...principal, clientSecret: '' } }],
  ['servicePrincipal.tenantId', /GUID/, { ...byName, servicePrincipal: { ...principal, tenantId: '{TENANT}' } }],
  ['credential', /TokenCredential/, { ...byName, credential: KEY }],
  ['sasToken', /whole SAS token/, { ...byName, sasToken: KEY }],
  ['sasToken', /Kafka endpoint takes no SAS/, { ...byName, sasToken: SAS, protocol: 'kafka' }],
  ['tls.insecureSkipVerify', /refused/, { ...byString, protocol: 'kafka', tls: { insecureSkipVerify: true } }],
  ['tls', /emulator/, { ...byString, connectionString: `${STRING};UseDevelopmentEmulator=true`, tls: { ca: 'x' } }],
  ['webSockets', /protocol 'amqp'/, { ...byString, protocol: 'kafka', webSockets: true }],
  ['brokers', /protocol 'kafka'/, { ...byString, brokers: ['one:1'] }],
  ['brokers.0', /host:port/, { ...byString, protocol: 'kafka', brokers: ['one'] }],
  ['proxy', /WebSockets only/, { ...byString, proxy: 'http://proxy.example', webSockets: false }],
  ['proxy', /expected an address/, { ...byString, proxy: `socks5://me:${KEY}@proxy.example` }],
  ['customEndpointAddress', /not an address/, { ...byString, customEndpointAddress: 'gateway:port' }],
])('refuses a bad %s: %s', async (setting, message, options) => {
  const error = await failureOf(() => resolve(options));
  expect(error).toMatchObject({ code: 'invalid-option', setting, message: expect.stringMatching(message) });
  expectNoSecrets(error, [KEY]);
});

it("points from an IoT hub's own string to its built-in endpoint", async () => {
  const connectionString = `HostName=acme.azure-devices.net;SharedAccessKeyName=service;SharedAccessKey=${KEY}`;
  const error = await failureOf(() => resolve({ connectionString, eventHub: 'logs' }));
  expect(error).toMatchObject({ setting: 'connectionString', cure: expect.stringContaining('Built-in endpoints') });
  expectNoSecrets(error, [KEY]);
});

describe('a bare namespace', () => {
  it.each([
    ['https://login.microsoftonline.us', 'acme.servicebus.usgovcloudapi.net'],
    ['https://login.chinacloudapi.cn/', 'acme.servicebus.chinacloudapi.cn'],
    ['https://login.partner.microsoftonline.cn', 'acme.servicebus.chinacloudapi.cn'],
    ['https://login.microsoftonline.com', HOST],
  ])('is in the cloud of %s', (authorityHost, host) => {
    expect(resolve({ ...byName, servicePrincipal: { ...principal, authorityHost } }).host).toBe(host);
    vi.stubEnv('AZURE_AUTHORITY_HOST', authorityHost);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(resolve({ ...byName, managedIdentity: true }).host).toBe(host);
    expect(resolve({ ...byName, namedKey: { name: 'app', key: KEY } }).host).toBe(HOST);
    expect(resolve({ ...byName, connectionString: STRING.replace(HOST, host) }).host).toBe(host);
  });
});
