// Sustained rates of batches and Kafka events, as multiples of the rate of empty workflows.
import { startBaseline } from '../baseline/baseline.ts';
import { BULK_CASES, type BulkCase, MILLION_CASE } from '../bulk/cases.ts';
import { runBulkCase } from '../bulk/run-case.ts';
import { formatCount, type Metric } from '../harness/metrics.ts';
import { runInScope } from '../harness/scope.ts';
import { type Scenario, type ScenarioContext, startStack } from '../harness/stack.ts';

const BASELINE_TIMEOUT_MS = 10 * 60_000;

/** The first bulk scenario of a run measures it for all. */
let sharedBaselineRate: number | undefined;
const secondsByCase = new Map<BulkCase, number>();

/** Uses its own servers, so that its workflows add nothing to the memory of the case's Temporal server. */
function measureBaselineRate({ scope: outerScope, scaleCount }: ScenarioContext): Promise<number> {
  return outerScope.acquire(() =>
    runInScope({ timeoutMs: BASELINE_TIMEOUT_MS, signal: outerScope.signal }, async (scope) => {
      const baseline = await startBaseline(await startStack({ scope }));
      // JIT compilation takes about this many workflows to stabilize.
      await baseline.measureSeconds({ count: scaleCount(1_500) });
      const count = scaleCount(1_000);
      return count / (await baseline.measureSeconds({ count }));
    }),
  );
}

function createScenario(bulkCase: BulkCase): Scenario {
  return async (context): Promise<Metric[]> => {
    sharedBaselineRate ??= context.baselineRate ?? (await measureBaselineRate(context));
    const baselineRate = sharedBaselineRate;
    const { rowCount, messageCount, seconds, metrics } = await runBulkCase(context, bulkCase);
    secondsByCase.set(bulkCase, seconds);
    const rate = messageCount / seconds;
    const name = `${formatCount(rowCount)} ${bulkCase.title}`;
    return [
      { name: `${name}, relative to the baseline`, value: rate / baselineRate, unit: '×', min: bulkCase.minRatio },
      { name: `Messages, over ${seconds.toFixed(1)} s`, value: rate, unit: '/s' },
      { name: context.baselineRate ? 'Baseline, from --baseline-rate' : 'Baseline', value: baselineRate, unit: '/s' },
      ...metrics,
    ];
  };
}

export const BULK_SCENARIOS: Record<string, Scenario> = Object.fromEntries(
  Object.entries(BULK_CASES).map(([name, bulkCase]) => [name, createScenario(bulkCase)]),
);

/** Compares its time with that of `bulk-sms`, which must run first. */
export const measureMillionRows: Scenario = async (context) => {
  const smallCase = BULK_CASES['bulk-sms'];
  const metrics = await createScenario(MILLION_CASE)(context);
  const ratio = (secondsByCase.get(MILLION_CASE) ?? Number.NaN) / (secondsByCase.get(smallCase) ?? Number.NaN);
  return [...metrics, { name: 'Time, relative to a tenth as many rows', value: ratio, unit: '×', max: 11 }];
};
