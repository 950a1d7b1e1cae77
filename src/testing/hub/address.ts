/** The entity's path in an address or an audience, which each SDK spells with another scheme and host, or none. */
export function pathOf(address: string): string {
  return address.replace(/^[a-z]+:\/\/[^/]*/i, '').replace(/^\/+|\/+$/g, '');
}

export function hubNameIn(path: string): string {
  return path.split('/', 1)[0] ?? '';
}

/** The empty path is the namespace, which covers everything. */
export function covers(scope: string, path: string): boolean {
  return scope === '' || `${path}/`.toLowerCase().startsWith(`${scope}/`.toLowerCase());
}
