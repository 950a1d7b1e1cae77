export const HIDDEN = '[redacted]';
/** A shorter secret would blank out ordinary words, and the gaps would give it away. */
const MIN_SECRET_LENGTH = 6;
const SECRET_FIELD = /\b(SharedAccessKey|AccountKey|sig|client_secret|access_token|password)=[^;&\s"']+/gi;
const JSON_WEB_TOKEN = /\beyJ[\w-]+\.[\w-]+\.[\w-]*/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)/gs;
/** Only where it ends is guessed. One slash will do, since that is what is left of a URL taken for a file's path. */
const ADDRESS = /\b(?!file:)[a-z][a-z\d+]{1,15}:\/\S*[^\s"'),.]/gi;

/** Removes the given secrets, and whatever has the form of a key or token, from text that others wrote. */
export function redact(text: string, secrets: readonly string[] = []): string {
  return secrets
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    .flatMap((secret) => [secret, encodeURIComponent(secret)])
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text)
    .replace(PRIVATE_KEY, HIDDEN)
    .replace(SECRET_FIELD, `$1=${HIDDEN}`)
    .replace(JSON_WEB_TOKEN, HIDDEN)
    .replace(ADDRESS, (address) => (/[@?#]/.test(address) ? redactUrl(address) : address));
}

/** Where a URL leads, without its user, its password, or its query, which may be a SAS. */
export function redactUrl(text: string): string {
  const url = URL.parse(text);
  if (url === null || hasSpilledPassword(url)) return HIDDEN;
  const user = url.username || url.password ? `${HIDDEN}@` : '';
  const query = url.search || url.hash ? `?${HIDDEN}` : '';
  return `${url.protocol}//${user}${url.host}${url.pathname}${query}`;
}

/** A `/`, `?` or `#` in a password ends the host early, and what stood before it is taken for the host and port. */
export function hasSpilledPassword({ pathname, search, hash }: URL): boolean {
  return `${pathname}${search}${hash}`.includes('@');
}
