// Import rules, checked by `npm run lint`. test/unit/lint-rules.test.ts shows that each rule detects a violation.

const INFRASTRUCTURE = ['lib', 'telemetry', 'domain', 'store', 'providers'];
const SERVER = [...INFRASTRUCTURE, 'services', 'workflows', 'activities', 'api', 'worker'];
const PRODUCT = [...SERVER, 'app', 'cli', 'client', 'simulators'];

/**
 * What each top-level directory may import from the others: `values` allows any import, and `types` only
 * `import type`. An entry is a directory or a file.
 */
const LAYERS = {
  lib: {},
  telemetry: { values: ['lib'] },
  domain: { values: ['lib'] },
  store: { values: ['lib', 'telemetry', 'domain', 'prisma'] },
  providers: { values: ['lib', 'domain'] },
  services: { values: INFRASTRUCTURE, types: ['workflows'] },
  activities: { values: [...INFRASTRUCTURE, 'services'] },
  workflows: { values: ['domain'], types: ['activities'] },
  api: { values: [...INFRASTRUCTURE, 'services'] },
  worker: { values: [...INFRASTRUCTURE, 'services', 'activities', 'workflows'] },
  app: { values: SERVER },
  cli: { values: PRODUCT },
  simulators: { values: ['lib', 'domain'] },
  client: {},
  console: { values: ['client', 'domain/channels/descriptors.ts', 'domain/channels/address-fields.ts'] },
  scripts: { types: ['client'] },
  bench: { values: [...PRODUCT, 'test/harness'] },
  test: { values: [...PRODUCT, 'console', 'bench'] },
};

/** Add a package only if it performs no file, network or process I/O. */
const PURE_BUILTINS = ['crypto', 'buffer', 'util', 'url'];
const PURE_PACKAGES = [
  'zod',
  'uuid',
  'liquidjs',
  'markdown-it',
  'markdown-it-cjk-friendly',
  'decimal.js',
  'htmlparser2',
  'libphonenumber-js',
  'lru-cache',
];
/** Code that is bundled or that runs only during development, and so may import devDependencies. */
const DEVELOPMENT_CODE = ['api/openapi', 'console', 'scripts', 'bench', 'test', 'vitest.config.ts'];
/** The tests of the benchmark's own code. */
const BENCHMARK_TESTS = ['test/unit/bench', 'test/e2e/operations/chaos.test.ts'];

const TYPE_ONLY = ['type-only', 'type-import'];
const EXTERNAL = '(^|/)node_modules/';

const matchPaths = (...paths) => `^(${paths.map(RegExp.escape).join('|')})(/|$)`;
const matchPackages = (...patterns) => `${EXTERNAL}(${patterns.join('|')})/`;
const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

const LAYER_DIRECTORIES = matchPaths(...Object.keys(LAYERS));

function buildLayerRules([layer, { values = [], types = [] }]) {
  const from = { path: matchPaths(layer) };
  const pathNot = [matchPaths(layer, 'package.json', ...values)];
  return [
    forbid(`${layer}-layer`, from, { dependencyTypes: ['local'], pathNot: [...pathNot, matchPaths(layer, ...types)] }),
    forbid(`${layer}-types-only`, from, { path: matchPaths(layer, ...types), pathNot, dependencyTypesNot: TYPE_ONLY }),
  ];
}

/** Forbids every package and built-in module except `allowedPatterns`. Type-only imports are exempt. */
function forbidExternalImports(name, layer, allowedPatterns) {
  const pathNot = [LAYER_DIRECTORIES, ...allowedPatterns];
  return forbid(name, { path: matchPaths(layer) }, { pathNot, dependencyTypesNot: TYPE_ONLY });
}

/** @type {import('dependency-cruiser').IConfiguration} */
export default {
  forbidden: [
    ...Object.entries(LAYERS).flatMap(buildLayerRules),
    {
      name: 'directory-missing-from-layers',
      severity: 'error',
      from: {},
      // The layer rules report the files that have dependents.
      module: {
        path: '/',
        pathNot: [EXTERNAL, LAYER_DIRECTORIES],
        numberOfDependentsLessThan: 1,
      },
    },
    forbid('no-cycles', {}, { circular: true }),
    forbid('no-unresolved', {}, { couldNotResolve: true }),
    forbidExternalImports('domain-is-pure', 'domain', [matchPaths(...PURE_BUILTINS), matchPackages(...PURE_PACKAGES)]),
    forbidExternalImports('workflows-are-deterministic', 'workflows', [matchPackages('@temporalio/(workflow|common)')]),
    forbid(
      'database-packages-only-in-store',
      { pathNot: matchPaths('store', 'test', 'bench') },
      { path: matchPackages('pg', 'pg-[^/]+', 'postgrator', 'prisma', '@prisma') },
    ),
    forbid(
      'kafkajs-only-in-kafka-client',
      { pathNot: matchPaths('worker/kafka/client', 'worker/kafka/client.ts', 'test', 'bench') },
      { path: matchPackages('kafkajs') },
    ),
    forbid(
      'no-dev-dependencies',
      { pathNot: matchPaths(...DEVELOPMENT_CODE) },
      { dependencyTypes: ['npm-dev'], dependencyTypesNot: TYPE_ONLY },
    ),
    forbid('openapi-is-build-only', { pathNot: matchPaths(...DEVELOPMENT_CODE) }, { path: matchPaths('api/openapi') }),
    forbid('services-without-temporal', { path: matchPaths('services') }, { path: matchPackages('@temporalio') }),
    forbid(
      'tests-without-bench',
      { path: matchPaths('test'), pathNot: matchPaths(...BENCHMARK_TESTS) },
      { path: matchPaths('bench') },
    ),
  ],
  options: {
    // Without this, type-only imports are ignored.
    tsPreCompilationDeps: true,
    detectProcessBuiltinModuleCalls: true,
    exclude: '^dist/',
    doNotFollow: { path: [EXTERNAL, '/generated/'] },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
    preserveSymlinks: true,
    skipAnalysisNotInRules: true,
  },
};
