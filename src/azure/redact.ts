const HIDDEN = '[redacted]';
/** A shorter secret would blank out ordinary words, and the gaps would give it away. */
const MIN_SECRET_LENGTH = 6;
const SECRET_FIELD = /\b(SharedAccessKey|AccountKey|sig|client_secret|access_token)=[^;&\s"']+/gi;
const JSON_WEB_TOKEN = /\beyJ[\w-]+\.[\w-]+\.[\w-]*/g;
const URL_PASSWORD = /(?<=:\/\/)[^/@\s]+(?=@)/g;

/** Removes the given secrets, and whatever has the form of a key or token, from text that others wrote. */
export function redact(text: string, secrets: readonly string[] = []): string {
  return secrets
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    .flatMap((secret) => [secret, encodeURIComponent(secret)])
    .reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text)
    .replace(SECRET_FIELD, `$1=${HIDDEN}`)
    .replace(JSON_WEB_TOKEN, HIDDEN)
    .replace(URL_PASSWORD, HIDDEN);
}
