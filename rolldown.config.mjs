// The JavaScript in dist/. Node takes longer to find and open a small file than to compile it, so modules that load
// together share a file, called a pack. Each module keeps its own path too, where it exports what is in the pack.
import { readdirSync, readFileSync } from 'node:fs';
import { isAbsolute, resolve, sep } from 'node:path';
import { defineConfig } from 'rolldown';

/** A pack holds these modules and all that they import, less what an earlier pack has. So packs form no circle. */
const PACKS = {
  base: ['cli/main'],
  core: ['cli/split'],
  library: ['index'],
  amqp: ['protocols/amqp/client', 'protocols/amqp/producer'],
  kafka: ['protocols/kafka/transport', 'protocols/kafka/producer'],
  config: ['config/load', 'config/assembly/pipelines'],
  hub: ['testing/hub/local-hub'],
};

/** The library must not load the CLI, and `bundled` must run before any pack requires a module of Node. */
const UNPACKED = ['cli', 'index.ts', 'support/bundled.ts'].map((path) => resolve('src', path));
const ES_MODULE = 'src/config/import-file.mts';
const RXJS_INDEX = resolve('node_modules/rxjs/dist/esm/index.js');
const GETTER = /^Object\.defineProperty\(exports, ['"]([\w$]+)['"], \{[^}]+return ([\w$]+);\s+\}\s+\}\);$/gm;

const modules = readdirSync('src', { recursive: true })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => [path.slice(0, -'.ts'.length).replaceAll(sep, '/'), resolve('src', path)]);

function groupOf([pack, roots]) {
  let imported;
  const name = (id, graph) => {
    imported ??= importedBy(roots, graph);
    return imported.has(id) && !UNPACKED.some((path) => id.startsWith(path)) ? pack : null;
  };
  return { name, debugName: pack };
}

function importedBy(roots, graph) {
  const imported = new Set(roots.map((root) => resolve(`src/${root}.ts`)));
  for (const id of imported) for (const next of graph.getModuleInfo(id).importedIds) imported.add(next);
  return imported;
}

/** Every package stays the user's own, except zod: most of what its index loads is locales, which cannot be left out. */
const dependencies = {
  name: 'dependencies',
  resolveId(id, importer) {
    // RxJS's index loads over 200 files. This resolves each name to the file of the user's RxJS that the index has it from.
    if (id === 'rxjs') return { id: RXJS_INDEX, moduleSideEffects: false };
    if (importer === RXJS_INDEX)
      return { id: `rxjs/${id.slice('./'.length)}`, external: true, moduleSideEffects: false };
    const isPackage = !id.startsWith('.') && !isAbsolute(id);
    return (isPackage && id !== 'zod') || /(\.mjs|package\.json)$/.test(id) ? false : null;
  },
  generateBundle() {
    this.emitFile({ type: 'asset', fileName: 'packs/zod.LICENSE', source: readFileSync('node_modules/zod/LICENSE') });
  },
};

/**
 * Rolldown reaches into a pack through getters, on an object so large that V8 looks each one up in a hash table. No
 * export is ever reassigned, so constants do the same at no cost.
 */
const constantBindings = {
  name: 'constant-bindings',
  renderChunk(code) {
    let bound = code.replace(GETTER, 'exports.$1 = $2;');
    for (const pack of ['zod', ...Object.keys(PACKS)]) {
      const member = new RegExp(`\\brequire_${pack}\\.([\\w$]+)`, 'g');
      const names = new Set([...bound.matchAll(member)].map(([, name]) => `${name}: ${pack}$${name}`));
      bound = bound
        .replace(member, (_, name) => `${pack}$${name}`)
        .replace(`const require_${pack} =`, () => `const { ${[...names].join(', ')} } =`);
    }
    return bound;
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
    input: Object.fromEntries(modules),
    platform: 'node',
    preserveEntrySignatures: 'strict',
    plugins: [dependencies, constantBindings, asciiOnly],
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
      codeSplitting: { groups: [{ name: 'zod', test: /node_modules.zod/ }, ...Object.entries(PACKS).map(groupOf)] },
    },
  },
  { input: ES_MODULE, platform: 'node', output: { file: 'dist/config/import-file.mjs', comments: false } },
]);
