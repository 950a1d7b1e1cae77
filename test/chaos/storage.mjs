import { startAzurite } from '../helpers/azurite.mjs';
import { startProxy } from '../helpers/proxy.mjs';

/** A container in Azurite, behind a proxy. */
export async function startStorage() {
  const azurite = await startAzurite();
  const container = await azurite.createContainer();
  const proxy = await startProxy(() => azurite.port);
  return {
    proxy,
    pid: azurite.pid,
    options: { connectionString: azurite.connectionStringVia(proxy.port), container },
    close() {
      proxy.close();
      return azurite.close();
    },
  };
}
