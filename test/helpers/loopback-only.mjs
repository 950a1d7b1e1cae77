// Left alone, a default credential asks the cloud's metadata address, and proxies and exporters leave the machine.
// Import this before any credential exists. Child processes inherit what it sets.
const OUTWARD = /^(AZURE_|IDENTITY_|MSI_|IMDS_|OTEL_|(HTTPS?|ALL)_PROXY$)/i;
const CLOSED_PORT = '127.0.0.1:9';

for (const name of Object.keys(process.env)) if (OUTWARD.test(name)) delete process.env[name];

Object.assign(process.env, {
  AZURE_TOKEN_CREDENTIALS: 'prod',
  AZURE_AUTHORITY_HOST: `https://${CLOSED_PORT}`,
  AZURE_POD_IDENTITY_AUTHORITY_HOST: `http://${CLOSED_PORT}`,
  IDENTITY_ENDPOINT: `http://${CLOSED_PORT}/token`,
  IDENTITY_HEADER: 'unused',
});
