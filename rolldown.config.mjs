// The JavaScript in dist/. Node takes longer to find and open a small file than to compile it, so modules that load
// together share a file, called a pack. Each module keeps its own path too, where it exports what is in the pack.
import { readdirSync, readFileSync } from 'node:fs';
import { isAbsolute, resolve, sep } from 'node:path';
import { defineConfig } from 'rolldown';

/**
 * Each pack, by the modules that lead into it. A module belongs to the first tier that imports it. If two packs of that
 * tier do, it stays a file of its own. So no pack loads another of its tier, or of a later one.
 */
const TIERS = [
  { base: /^cli\/main$/ },
  { core: /^(sources\/create|operators\/(split-records|(map|filter)-value|group-by-key|batch-window|send-batches))$/ },
  {
    files: /^(cli\/split|records\/event-formats)$/,
    hubs: /^(sources\/from-event-hubs|sinks\/event-hubs\/to-event-hubs)$/,
    amqp: /^protocols\/amqp\/(client|producer)$/,
    kafka: /^protocols\/kafka\/(transport|producer)$/,
  },
  {
    blobs: /^stores\/blob$/,
    values: /^sources\/(from-values|publisher)$/,
    steps: /^operators\/(?!actor|time-window|distinct-value)[\w-]+$/,
    state: /^operators\/(actor|time-window|distinct-value)$/,
    destinations: /^sinks\/(\w+\/to-(http|splunk|elasticsearch|blobs)|to-log-analytics)$/,
    spool: /^sinks\/spool\/store-and-forward$/,
    emulator: /^testing\/hub\/local-hub$/,
  },
  { rest: /^index$/, config: /^config\/(load|assembly\/pipelines)$/ },
];

/** The library must not load the CLI, and `bundled` must run before any pack requires a module of Node. */
const UNPACKED = ['cli', 'index.ts', 'support/bundled.ts'].map((path) => resolve('src', path));

/** Each module's path, by its name, such as `engine/run`. */
const MODULES = readdirSync('src', { recursive: true })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => [path.slice(0, -'.ts'.length).replaceAll(sep, '/'), resolve('src', path)]);

let packs;

function packOf(path, graph) {
  packs ??= packsOf(graph);
  return UNPACKED.some((unpacked) => path.startsWith(unpacked)) ? null : packs.get(path);
}

function packsOf(graph) {
  const found = new Map();
  for (const tier of TIERS) {
    const reaches = Object.entries(tier).map(([pack, leading]) => ({ pack, paths: importedBy(leading, graph) }));
    for (const [, path] of MODULES) {
      const [first, second] = reaches.filter(({ paths }) => paths.has(path));
      if (first && !found.has(path)) found.set(path, second ? null : first.pack);
    }
  }
  return found;
}

function importedBy(leading, graph) {
  const paths = new Set(MODULES.filter(([name]) => leading.test(name)).map(([, path]) => path));
  for (const path of paths) for (const next of graph.getModuleInfo(path).importedIds) paths.add(next);
  return paths;
}

const RXJS_INDEX = resolve('node_modules/rxjs/dist/esm/index.js');

/** Every package stays the user's own, except zod: its index loads 95 files, most of them locales. */
const dependencies = {
  name: 'dependencies',
  resolveId(id, importer) {
    // RxJS's index loads over 200 files. So each name is followed through it, to the one file of the user's RxJS.
    if (id === 'rxjs') return { id: RXJS_INDEX, moduleSideEffects: false };
    if (importer === RXJS_INDEX) return { id: id.replace('.', 'rxjs'), external: true, moduleSideEffects: false };
    const isPackage = !id.startsWith('.') && !isAbsolute(id);
    return (isPackage && id !== 'zod') || /(\.mjs|package\.json)$/.test(id) ? false : null;
  },
  generateBundle() {
    this.emitFile({ type: 'asset', fileName: 'packs/zod.LICENSE', source: readFileSync('node_modules/zod/LICENSE') });
  },
};

/** How Rolldown writes an import of one of our files, and a pack's export. */
const IMPORT = /^(?:const require_(\w+) = )?require\(['"](\.[^'"]+)['"]\);\n/gm;
const EXPORT = /^Object\.defineProperty\(exports, ['"]([\w$]+)['"], \{[^}]+return ([\w$]+);\s+\}\s+\}\);$/gm;
const membersOf = (file) => new RegExp(`\\brequire_${file}\\.([\\w$]+)`, 'g');

/** Importing rxhub loads what every pipeline needs. Any other function loads its code when it is first called. */
const onFirstCall = {
  name: 'on-first-call',
  renderChunk(code, { fileName }) {
    if (fileName !== 'index.js') return code;
    const later = [...code.matchAll(IMPORT)].filter(([, , path]) => !/\/(bundled|base|core)\.js$/.test(path));
    return later.reduce((rest, [line, file, path]) => {
      const loading = `function $1(...args) { return require('${path}').$1(...args); }`;
      return rest.replace(line, '').replace(membersOf(file), loading);
    }, code);
  },
};

/**
 * Rolldown reaches into a pack through getters, on an object so large that V8 looks each one up in a hash table. No
 * export is ever reassigned, and no files form a circle, so constants do the same at no cost.
 */
const constantBindings = {
  name: 'constant-bindings',
  renderChunk(code) {
    const named = [...code.matchAll(IMPORT)].filter(([, file]) => file);
    const bound = named.reduce((rest, [, file]) => {
      const names = new Set([...rest.matchAll(membersOf(file))].map(([, name]) => `${name}: ${file}$${name}`));
      return rest
        .replace(`const require_${file} =`, () => `const { ${[...names].join(', ')} } =`)
        .replace(membersOf(file), (_, name) => `${file}$${name}`);
    }, code);
    return bound.replace(EXPORT, 'exports.$1 = $2;');
  },
};

/** One character past ASCII makes V8 decode a whole file slowly, and keep it at two bytes a character. */
const asciiOnly = {
  name: 'ascii-only',
  renderChunk: (code) =>
    code.replace(/[\x80-\uffff]/g, (unit) => `\\u${unit.charCodeAt().toString(16).padStart(4, '0')}`),
};

export default defineConfig([
  {
    input: Object.fromEntries(MODULES),
    platform: 'node',
    preserveEntrySignatures: 'allow-extension',
    plugins: [dependencies, onFirstCall, constantBindings, asciiOnly],
    output: {
      dir: 'dist',
      format: 'cjs',
      strict: true,
      esModule: true,
      exports: 'named',
      comments: false,
      generatedCode: { symbols: false },
      // `require()` is all that Jest can run.
      dynamicImportInCjs: false,
      chunkFileNames: 'packs/[name].js',
      codeSplitting: {
        includeDependenciesRecursively: false,
        groups: [
          { name: 'zod', test: /node_modules.zod/ },
          { name: packOf, debugName: 'packs' },
        ],
      },
    },
  },
  { input: 'src/config/import-file.mts', platform: 'node', output: { file: 'dist/config/import-file.mjs' } },
]);
