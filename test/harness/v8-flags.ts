/**
 * The tests start about 200 processes, all too short-lived to benefit from the top-tier compilers or from gradual heap
 * growth. These flags cut their CPU time by about 25%. Benchmarks run without them.
 */
export const SHORT_LIVED_PROCESS_FLAGS = [
  '--no-opt',
  '--invocation-count-for-maglev=1500',
  '--no-wasm-tier-up',
  '--no-wasm-dynamic-tiering',
  '--single-threaded-gc',
  '--initial-heap-size=256',
  '--min-semi-space-size=16',
];

export const CHILD_PROCESS_FLAGS = process.env.VITEST ? SHORT_LIVED_PROCESS_FLAGS : [];
