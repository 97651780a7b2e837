import { defineConfig } from 'vitest/config';
import { SHORT_LIVED_PROCESS_FLAGS } from './test/harness/v8-flags.ts';
import { SlowFirstSequencer } from './test/support/slow-first-sequencer.ts';

const sharedWorkerOptions = {
  // Test files reuse worker processes, so libraries are loaded once per worker.
  isolate: false,
  // Node imports the TypeScript itself, from its compile cache, which is cheaper than Vite's transform.
  experimental: { viteModuleRunner: false, nodeLoader: false },
  execArgv: process.env.FUZZ_RUNS ? [] : SHORT_LIVED_PROCESS_FLAGS,
};
/** These timeouts only detect hangs. On two cores, a test is several times slower in the full suite than alone. */
const longTimeoutOptions = { ...sharedWorkerOptions, testTimeout: 180_000, hookTimeout: 180_000 };
/** A long fuzzing run is bounded by `FUZZ_RUNS` instead. */
const unitTimeoutMs = process.env.FUZZ_RUNS ? 0 : 30_000;

// Child processes started by tests share Node's compile cache.
process.env.NODE_COMPILE_CACHE ??= `${import.meta.dirname}/node_modules/.cache/compiled`;
// Temporal's servers collect garbage a quarter as often.
process.env.GOGC ??= '400';

export default defineConfig({
  test: {
    // End-to-end tests mostly wait for timers and servers, so there are more workers than cores.
    maxWorkers: 4,
    sequence: { sequencer: SlowFirstSequencer },
    // Clearing mocks before each test would erase the calls recorded by concurrent tests.
    clearMocks: false,
    projects: [
      {
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: unitTimeoutMs, ...sharedWorkerOptions },
      },
      { test: { name: 'integration', include: ['test/integration/**/*.test.ts'], ...longTimeoutOptions } },
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/**/*.test.ts'],
          globalSetup: 'test/support/global-setup.ts',
          setupFiles: 'test/support/openapi/register-validator.ts',
          maxConcurrency: 8,
          ...longTimeoutOptions,
        },
      },
      {
        test: {
          name: 'grouped',
          include: [
            'test/e2e/notifications/{deliveries,modes,cancel-and-resend}.test.ts',
            'test/e2e/providers/{failover,receipts}.test.ts',
          ],
          globalSetup: 'test/support/global-setup.ts',
          provide: { isGrouped: true },
          maxConcurrency: 8,
          ...longTimeoutOptions,
        },
      },
      {
        test: {
          name: 'single-owner',
          include: ['test/e2e/notifications/{main-job,idempotency,deliveries}.test.ts'],
          globalSetup: 'test/support/global-setup.ts',
          provide: { singleOwner: true },
          maxConcurrency: 1,
          ...longTimeoutOptions,
        },
      },
    ],
  },
});
