// A specification of journeys that shares no code with the interpreter. It knows the whole future, walks the tree
// recursively, and has no stored state, no program and no wake-ups. Times are seconds from the start of the run.

export interface ModelEvent {
  id: string;
  name: string;
  arrivesAt: number;
  /** Set for an event from Kafka. */
  occurredAt?: number;
  value: number;
}

/** `timedOut`: that wait timed out. `even`: that wait's event has an even `value`. */
export type ModelCondition = boolean | { waitId: string; test: 'timedOut' | 'even' };

export type ModelStep = { id: string; condition?: ModelCondition } & (
  | { type: 'send'; at?: number }
  | { type: 'emit' | 'exit' }
  | { type: 'delay'; seconds: number }
  | { type: 'wait'; event: string; seconds: number }
  | { type: 'branch'; cases: { condition: ModelCondition; steps: ModelStep[] }[]; else: ModelStep[] }
);

export interface ModelOutcome {
  status: string;
  /** `<step id>@<time>` for each send and emit, in order. */
  effects: string[];
}

export const EXIT_EVENT = 'stop';

export function predictOutcome(steps: ModelStep[], allEvents: ModelEvent[], runOccurredAt?: number): ModelOutcome {
  const events = allEvents.filter(({ arrivesAt, occurredAt }) =>
    occurredAt === undefined || runOccurredAt === undefined ? arrivesAt >= 0 : occurredAt >= runOccurredAt,
  );
  const exitAt = Math.min(...events.filter(({ name }) => name === EXIT_EVENT).map(({ arrivesAt }) => arrivesAt));
  const waitResults = new Map<string, ModelEvent | 'timedOut'>();
  const effects: string[] = [];
  let time = 0;

  function isTrue(condition: ModelCondition): boolean {
    if (typeof condition === 'boolean') return condition;
    const result = waitResults.get(condition.waitId);
    if (condition.test === 'timedOut') return result === 'timedOut';
    return typeof result === 'object' && result.value % 2 === 0;
  }

  function waitForEvent(name: string, deadline: number): ModelEvent | 'timedOut' {
    const unused = events.filter((event) => event.name === name && ![...waitResults.values()].includes(event));
    time = Math.max(time, Math.min(deadline, ...unused.map(({ arrivesAt }) => arrivesAt)));
    const getOrder = ({ occurredAt, arrivesAt }: ModelEvent): number => occurredAt ?? arrivesAt;
    const arrived = unused.filter(({ arrivesAt }) => arrivesAt <= time);
    return arrived.sort((left, right) => getOrder(left) - getOrder(right))[0] ?? 'timedOut';
  }

  /** Returns false if the run exits. */
  function runStep(step: ModelStep): boolean {
    if (exitAt <= time) return false;
    if (!isTrue(step.condition ?? true)) return true;
    if (step.type === 'branch')
      return (step.cases.find(({ condition }) => isTrue(condition))?.steps ?? step.else).every(runStep);
    if (step.type === 'send' && (step.at ?? 0) < 0) return true;
    if (step.type === 'send') time = Math.max(time, step.at ?? 0);
    if (step.type === 'delay') time += step.seconds;
    if (step.type === 'wait') waitResults.set(step.id, waitForEvent(step.event, time + step.seconds));
    if (step.type === 'exit' || exitAt <= time) return false;
    if (step.type === 'send' || step.type === 'emit') effects.push(`${step.id}@${time}`);
    return true;
  }

  return { status: steps.every(runStep) ? 'COMPLETED' : 'EXITED', effects };
}
