// Each entry point imports this first. In an ES module that esbuild has bundled, CommonJS code cannot require Node's own
// modules unless a `require` is in scope, and rhea, kafkajs and rxhub itself are all CommonJS. So there, and only where
// the alternative is a crash, this defines the global that esbuild falls back on. A bundle that has its own is left alone.
try {
  require('node:module');
} catch {
  const { createRequire } = process.getBuiltinModule('node:module');
  const { resolve } = process.getBuiltinModule('node:path');
  globalThis.require = createRequire(resolve(process.argv[1] ?? 'bundle'));
}

export {};
