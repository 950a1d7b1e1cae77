const LOG_BYTES = 1000;

/** A resource id, but for the number of its app. */
export const APP_PREFIX =
  '/SUBSCRIPTIONS/6F1C2A9E-41D7-4B0A-9C55-0E3B7D18A2F4/RESOURCEGROUPS/SHOP/PROVIDERS/MICROSOFT.WEB/SITES/APP-';

interface Identity {
  readonly id: string;
  readonly resourceId: string;
  readonly time: string;
}

/** A made-up App Service log, whose JSON takes exactly 1,000 bytes. Its values follow from `variant`, which is below 256. */
export function standardLog(identity: Identity, variant: number): object {
  const log = {
    ...identity,
    category: 'AppServiceHTTPLogs',
    level: variant % 9 ? 'Informational' : 'Warning',
    durationMs: (variant * 37) % 900,
    operationName: 'Microsoft.Web/sites/log',
    properties: {
      CsMethod: variant % 4 ? 'GET' : 'POST',
      CsHost: 'shop.example.com',
      CsUriStem: `/api/orders/${variant * 7919}/items`,
      CsUriQuery: `page=${variant}&sort=price`,
      CIp: `203.0.113.${variant}`,
      SPort: 443,
      ScStatus: variant % 9 ? 200 : 503,
      ScBytes: variant * 311,
      UserAgent: 'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0',
      Referer: `https://shop.example.com/basket/${variant}`,
      Cookie: null,
      Cached: variant % 2 === 0,
    },
    identity: { claims: { name: `user-${variant}`, roles: ['reader', 'buyer'] }, scheme: 'Bearer' },
    resultDescription: `Handler "orders" in D:\\home\\site answered after ${variant} ms`,
    location: 'westeurope',
    note: '',
  };
  return { ...log, note: ''.padEnd(LOG_BYTES - JSON.stringify(log).length, 'request served from the warm pool; ') };
}
