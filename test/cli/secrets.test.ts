// Each case puts a secret where a person might, and looks for it in all that is printed.
import { expect, it } from 'vitest';
import { project } from '../config/support.js';
import { rxhubInProcess as rxhub } from './in-process.js';

const SECRET = 'hunter2hunter2';
const CONNECTION = `Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=a;SharedAccessKey=${SECRET}`;
const PEM = `-----BEGIN PRIVATE KEY-----\n${SECRET}\n-----END PRIVATE KEY-----`;
const HUB = ['--namespace', 'localhost:9', '--event-hub', 'logs'];

async function expectToKeepSecret(args, message, env = {}) {
  const { code, stdout, stderr } = await rxhub(args, { env });
  expect(stdout + stderr).toContain(message);
  expect((stdout + stderr).toLowerCase()).not.toContain(SECRET);
  expect(code).not.toBe(0);
}

it.each([
  [['tail', `--conection-string=${CONNECTION}`], "unknown option '--conection-string'\n"],
  [['tail', `--connection-string ${CONNECTION}`], "unknown option '--connection-string'\n"],
  [['tail', `-p${SECRET}`], "unknown option '-p'\n"],
  [['tail', '--pasword', SECRET], "unknown option '--pasword'\n"],
  [['tail', SECRET], "too many arguments for 'tail'"],
  [[SECRET], 'unknown command\n'],
  [['run', 'a.yaml', '--input', SECRET], "option '--input <name=value>' argument is invalid. Expected NAME=VALUE."],
  [['tail', `--protocol=${CONNECTION}`], "option '--protocol <name>' argument is invalid."],
  [['check', CONNECTION], 'does not exist'],
  [['split', `http://me:p@${SECRET}@127.0.0.1:9`], 'There is no file'],
  [['check', ...HUB, '--proxy', `http://me:123/${SECRET}@127.0.0.1:9`], 'In a password, write %2F'],
  [['check', ...HUB, '--protocol', 'kafka', '--brokers', `localhost:9,${SECRET}@localhost:9`], 'expected host:port'],
  [['hub', '--port', 0, '--tls-cert', PEM, '--tls-key', PEM], 'tls'],
])('the command line %j', (args, message) => expectToKeepSecret(args, message));

const ours = (source) => `version: 1\nmodules: [a.mjs]\nsinks: { b: { type: stdout } }\nsources:\n  a: ${source}\n`;
const withSteps = (steps) => ours(`{ type: values, values: [1], steps: [${steps}] }`);
const MODULE = `
  import { filter, tap } from ${JSON.stringify(import.meta.resolve('rxjs'))};
  const fail = (options) => { throw new Error('refused: ' + Object.values(options)); };
  export const early = fail;
  export const rejecting = ({ pin }) => filter((record) => void record.reject('refused: ' + pin));
  export const late = (options) => tap(() => fail(options));`;

it.each([
  [ours(`{ type: eventHubs, namespace: a, sasToken:${SECRET} }`), 'sources.a.sasToken…: is not a setting'],
  [ours(`{ type: eventHubs, namespace: a, sasToken=${SECRET} }`), 'sources.a.sasToken…: is not a setting'],
  [ours(`\n    sasToken: "${SECRET}" x`), 'not valid YAML'],
  [ours(`\n    sasToken: !${SECRET}`), 'not valid YAML'],
  [ours(`\n    sasToken: |${SECRET}`), 'not valid YAML'],
  [ours(`\n    sasToken: !${SECRET}!`), 'is a tag'],
  [ours(`\n    sasToken: "\\U${SECRET}"`), 'no known escape'],
  [ours(`\n    sasToken: {{ ${SECRET} }}`), 'sources.a'],
  [withSteps(`{ use: early, with: { apiKey: ${SECRET} } }`), 'refused: [redacted]'],
  [withSteps('{ use: late, with: { pin: "$env{PIN}" } }'), 'refused: [redacted]'],
  [withSteps(`{ use: late, with: { url: "https://127.0.0.1:9/api?code=${SECRET}" } }`), '127.0.0.1:9/api?[redacted]'],
  [`| from event_hubs("${CONNECTION}", "a", "b", "LATEST");`, "connection_id: takes a connection's id"],
  [
    `type: io.kestra.plugin.azure.eventhubs.Produce\nsasToken: "{{ secret('A') ?? '${SECRET}' }}"`,
    'sasToken: {{ secret(… }} is not evaluated',
  ],
])('a config (%#)', (text, message) =>
  expectToKeepSecret(['run', project(text, { 'a.mjs': MODULE }).path], message, { PIN: SECRET }),
);

it("the log of a record that a user's step rejects", async () => {
  const { path } = project(withSteps('{ use: rejecting, with: { pin: "$env{PIN}" } }'), { 'a.mjs': MODULE });
  const { stderr } = await rxhub(['run', path], { env: { PIN: SECRET } });
  expect(stderr).toContain('"reason":"refused: [redacted]"');
  expect(stderr).not.toContain(SECRET);
});
