// The journey in the traffic mix. Each of its messages names its run and its step, which identifies its gateway calls.
import type { ApiClient } from '../../test/harness/api-client.ts';
import type { AcceptedNotification, AcceptedRun, ReportedRun } from './record.ts';

export const JOURNEY_CODE = 'CHAOS';
export const CONTINUE_EVENT = 'chaos.continue';
export const EXIT_EVENT = 'chaos.exit';

const DELAY_MS = 1_000;
const WAIT_TIMEOUT_MS = 3_000;
/** The duration of a run that receives no event and meets no fault. */
export const JOURNEY_DURATION_MS = DELAY_MS + WAIT_TIMEOUT_MS;

function buildSendStep(id: string): object {
  return { id, type: 'send', templateCode: 'JOURNEY_STEP', preferredChannels: ['SMS'], variables: { stepId: id } };
}

export async function saveJourney(api: ApiClient): Promise<void> {
  await api.requestOrThrow('PUT', '/templates/JOURNEY_STEP/SMS/*', { body: '<{{ key }}-{{ stepId }}>' });
  await api.requestOrThrow('PUT', `/journeys/${JOURNEY_CODE}`, {
    steps: [
      buildSendStep('first'),
      { id: 'pause', type: 'delay', duration: `${DELAY_MS / 1000}s` },
      buildSendStep('second'),
      { id: 'listen', type: 'wait', for: { event: CONTINUE_EVENT }, timeout: `${WAIT_TIMEOUT_MS / 1000}s` },
      buildSendStep('third'),
    ],
    exitOn: [EXIT_EVENT],
  });
}

/** Returns the notifications that the runs report. The checker treats any other as unexpected. */
export function listStepNotifications(
  acceptedRuns: readonly AcceptedRun[],
  reportedRuns: readonly ReportedRun[],
): AcceptedNotification[] {
  const stepsByRunId = new Map(reportedRuns.map(({ id, steps }) => [id, steps]));
  return acceptedRuns.flatMap((run) =>
    (stepsByRunId.get(run.id) ?? []).flatMap(({ id: stepId, notificationId }) =>
      notificationId ? { id: notificationId, address: run.address, item: `${run.key}-${stepId}`, run } : [],
    ),
  );
}
