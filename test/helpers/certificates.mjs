import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Makes a new authority with `openssl`, and a server and a client certificate that it signed. Each of the three has
 * `cert` and `key` (PEM, PKCS #8) and their files, `certPath` and `keyPath`. With `passphrase`, the client's key is
 * encrypted. Call `remove()` when done; it also runs when the process exits.
 */
export function makeCertificates({ serverNames = ['DNS:localhost', 'IP:127.0.0.1'], passphrase = undefined } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'rxhub-certificates-'));
  const remove = () => {
    process.off('exit', remove);
    rmSync(folder, { recursive: true, force: true });
  };
  process.on('exit', remove);

  const make = (name, flags) => {
    const [certPath, keyPath] = [join(folder, `${name}.pem`), join(folder, `${name}.key`)];
    const request = 'req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
    const output = ['-subj', `/CN=rxhub test ${name}`, '-out', certPath, '-keyout', keyPath];
    execFileSync('openssl', [...request, ...output, ...flags], { stdio: 'pipe' });
    return { cert: readFileSync(certPath, 'utf8'), key: readFileSync(keyPath, 'utf8'), certPath, keyPath };
  };
  const extensions = (...all) => all.flatMap((extension) => ['-addext', extension]);

  const ca = make('ca', ['-noenc', ...extensions('keyUsage=critical,keyCertSign')]);
  const signed = ['-CA', ca.certPath, '-CAkey', ca.keyPath, ...extensions('basicConstraints=critical,CA:FALSE')];
  const server = make('server', [...signed, '-noenc', ...extensions(`subjectAltName=${serverNames.join(',')}`)]);
  const client = make('client', [...signed, ...(passphrase ? ['-passout', `pass:${passphrase}`] : ['-noenc'])]);
  return { ca, server, client, remove };
}
