import { Problem, UnavailableError } from '../../domain/errors.ts';
import { buildAssumptions, type SimulationRequest } from '../../domain/journeys/assumptions.ts';
import { createInitialState, type RunStatus } from '../../domain/journeys/run.ts';
import { simulateRun } from '../../domain/journeys/simulation.ts';
import { type StepView, toNullableDate, toStepViews } from '../../domain/journeys/views.ts';
import { findRecipients } from '../../store/recipients/recipients.ts';
import { prepareSubmissions } from '../acceptance/prepare-submissions.ts';
import type { ServiceContext } from '../context.ts';
import { toMessageView } from '../notifications/messages.ts';
import { buildRun } from './prepare-runs.ts';
import { loadRecipient } from './step-inputs.ts';

type SimulatedMessage = Omit<ReturnType<typeof toMessageView>, 'to' | 'html' | 'htmlSource'>;

export interface Simulation {
  revision: number;
  status: RunStatus;
  exitEvent: string | null;
  failReason: string | null;
  timeZone: string;
  startedAt: Date;
  endedAt: Date | null;
  steps: (Omit<StepView, 'notificationId' | 'tooLate'> & { messages: SimulatedMessage[] })[];
}

/** Applies the checks of a real start, then executes the run on a virtual clock. Writes and sends nothing. */
export async function simulateJourney(
  context: ServiceContext,
  tenant: string,
  journeyCode: string,
  { revision, startAt, events, responses, ...request }: SimulationRequest,
): Promise<Simulation> {
  const { store } = context;
  const startedAt = startAt ? Date.parse(startAt) : Date.now();
  const [storedRecipient] = await findRecipients(store, tenant, [request]);
  const submission = { key: 'simulation', journeyCode, origin: 'SYSTEM', request } as const;
  const { id, journey, data } = await buildRun(store, tenant, submission, { storedRecipient, startedAt, revision });
  const assumptions = buildAssumptions(journey.program, { events, responses }, startedAt);
  const recipientInputs = await loadRecipient(context, tenant, data);
  if ('error' in recipientInputs) throw new UnavailableError(recipientInputs.error);

  const messagesByStep = new Map<string, SimulatedMessage[]>();
  const { state } = await simulateRun(
    journey.program,
    { id, startedAt, data, state: createInitialState() },
    assumptions,
    {
      ...recipientInputs,
      async submit(stepId, effect) {
        const [prepared] = await prepareSubmissions(store, tenant, [{ ...effect, origin: submission.origin }]);
        const { result, messages } = prepared as NonNullable<typeof prepared>;
        if (result instanceof Problem) return `${result.message} (${result.code})`;
        // One message for each channel, and no address, which only the `reveal` scope may see.
        const views = messages
          .filter(({ slot }) => slot === 0)
          .map((message) => toMessageView(message, { body: message.message.content.body }));
        messagesByStep.set(
          stepId,
          views.map(({ to: _to, html: _html, htmlSource: _htmlSource, ...view }) => view),
        );
        return undefined;
      },
    },
  );
  return {
    revision: journey.revision,
    status: state.status,
    exitEvent: state.exitEvent ?? null,
    failReason: state.failReason ?? null,
    timeZone: recipientInputs.timeZone,
    startedAt: new Date(startedAt),
    endedAt: toNullableDate(state.endedAt),
    steps: toStepViews(journey.program, state).map(({ notificationId: _id, tooLate: _tooLate, ...step }) => ({
      ...step,
      messages: messagesByStep.get(step.id) ?? [],
    })),
  };
}
