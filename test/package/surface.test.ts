// The lists in fixtures/surface are what users may rely on. Add a line for each new name, and never remove one.
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import * as library from '../../src/index.js';
import * as otel from '../../src/otel.js';
import * as testing from '../../src/testing/index.js';
import { rxhubInProcess as rxhub } from '../cli/in-process.js';
import { publishedSchema } from '../config/published-schema.mjs';

function exportsOffered() {
  const entries = { rxhub: library, 'rxhub/testing': testing, 'rxhub/otel': otel };
  return Object.entries(entries).flatMap(([entry, all]) => Object.keys(all).map((name) => `${entry} ${name}`));
}

async function commandsOffered() {
  const { stdout } = await rxhub(['--help']);
  const names = stdout.split('Commands:')[1].match(/(?<=^ {2})(?!help )\w+/gm);
  const offered = stdout.match(/(?<=^ {2}|, )--?\w+/gm);
  for (const name of names) {
    const command = new Command(name);
    (await import(`../../src/cli/${name}.ts`)).define(command);
    offered.push(...offeredBy(command, name));
  }
  return offered;
}

function offeredBy({ options, commands }, name) {
  const flags = options.flatMap(({ short, long }) => [short, long].filter(Boolean));
  const below = commands.flatMap((command) => offeredBy(command, `${name} ${command.name()}`));
  return [name, ...flags.map((flag) => `${name} ${flag}`), ...below];
}

/** Each key and each choice, as `sinks.*(file).encoding=csv`. What several places share is listed once, as `#tls`. */
function configOffered() {
  const { definitions, ...root } = publishedSchema();
  const { reference: _reference, duration: _duration, size: _size, ...shared } = definitions;
  return [...pathsIn(root, ''), ...Object.entries(shared).flatMap(([name, form]) => [...pathsIn(form, `#${name}`)])];
}

function* pathsIn(form, path) {
  const name = form.$ref?.split('/').at(-1);
  if (name && name !== 'reference') yield `${path}=#${name}`;
  for (const choice of choicesOf(form)) yield `${path}=${choice}`;
  for (const branch of form.anyOf ?? []) yield* pathsIn(branch, path);
  if (form.items) yield* pathsIn(form.items, `${path}[]`);
  if (form.additionalProperties) yield* pathsIn(form.additionalProperties, `${path}.*`);
  const { type, ...members } = form.properties ?? {};
  for (const owner of type ? choicesOf(type).map((kind) => `${path}(${kind})`) : [path]) {
    if (type) yield owner;
    for (const [key, member] of Object.entries(members)) {
      const at = owner ? `${owner}.${key}` : key;
      yield at;
      yield* pathsIn(member, at);
    }
  }
}

const choicesOf = (form) => form.enum ?? ('const' in form ? [form.const] : []);

test.each([
  ['exports.txt', exportsOffered],
  ['commands.txt', commandsOffered],
  ['config-v1.txt', configOffered],
])('all of %s is still offered, and all that is offered is listed', async (file, offer) => {
  const offered = [...new Set(await offer())];
  const listed = readFileSync(new URL(`../fixtures/surface/${file}`, import.meta.url), 'utf8').match(/.+/g);
  expect({
    gone: listed.filter((name) => !offered.includes(name)),
    unlisted: offered.filter((name) => !listed.includes(name)),
  }).toEqual({ gone: [], unlisted: [] });
});
