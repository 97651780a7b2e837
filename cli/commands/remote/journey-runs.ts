import type { Client, JourneyRun } from '../../../client/index.ts';
import { formatColumns, indentLines, printJson, printLines } from '../../terminal.ts';
import { createApiClient, throwWithRetryKey } from './api-client.ts';
import {
  buildRecipientFields,
  parseJsonObjectOption,
  parsePositiveInteger,
  type RecipientOptions,
} from './arguments.ts';
import { EXIT_NOT_SENT, type ReportOptions } from './reports.ts';
import { printTable } from './tables.ts';

export interface RunOptions extends RecipientOptions, ReportOptions {
  language?: string;
  correlationKey?: string;
  key?: string;
}

type Step = JourneyRun['steps'][number];

export function buildRunRequest(options: RunOptions) {
  return { ...buildRecipientFields(options), language: options.language, correlationKey: options.correlationKey };
}

export function formatRunStatus(run: Pick<JourneyRun, 'status' | 'exitEvent' | 'failReason'>): string {
  const { status, exitEvent, failReason } = run;
  return status + (exitEvent ? ` on ${exitEvent}` : '') + (failReason ? `: ${failReason}` : '');
}

export function formatStepNotes({ status, notificationId, dueAt, timedOut, tooLate, reason }: Partial<Step>): string {
  const notes = [
    notificationId,
    status === 'WAITING' && dueAt && `until ${dueAt}`,
    timedOut && 'timed out',
    tooLate && 'too late to cancel',
    reason,
  ];
  return notes.filter(Boolean).join('; ');
}

export function setExitCodeIfFailed({ status }: Pick<JourneyRun, 'status'>): void {
  if (status === 'FAILED') process.exitCode = EXIT_NOT_SENT;
}

async function printRun(client: Client, initialRun: JourneyRun, { wait, json }: ReportOptions): Promise<void> {
  if (wait && initialRun.status === 'RUNNING')
    console.error(`Waiting for run ${initialRun.runId} to end. Ctrl-C does not cancel it.`);
  const run = wait ? await client.waitForJourneyRun(initialRun.runId) : initialRun;
  if (wait) setExitCodeIfFailed(run);
  if (json) return printJson(run);
  const rows = run.steps.map((step) => [step.id, step.type, step.status, formatStepNotes(step)]);
  printLines(
    `Run ${run.runId}  ${run.journeyCode}, revision ${run.revision}`,
    formatRunStatus(run),
    ...formatColumns(rows).map(indentLines),
  );
}

export async function startRun(code: string, options: RunOptions): Promise<void> {
  const body = buildRunRequest(options);
  const client = await createApiClient();
  const { replayed, ...run } = await client
    .startJourneyRun({ code, body }, { idempotencyKey: options.key })
    .catch(throwWithRetryKey);
  if (replayed && options.key) console.error('This idempotency key was already accepted, so no run is started.');
  await printRun(client, run, options);
}

export async function showRun(runId: string, options: ReportOptions): Promise<void> {
  const client = await createApiClient();
  await printRun(client, await client.getJourneyRun({ runId }), options);
}

export async function cancelRun(runId: string, options: ReportOptions): Promise<void> {
  const client = await createApiClient();
  await printRun(client, await client.cancelJourneyRun({ runId }), options);
}

export async function listRuns(
  journeyCode: string | undefined,
  options: RunOptions & { status?: JourneyRun['status']; limit: string },
): Promise<void> {
  const { party: partyId, account: accountId, correlationKey, status } = options;
  const filters = { journeyCode, partyId, accountId, correlationKey, status };
  const limit = parsePositiveInteger('--limit', options.limit);
  const page = await (await createApiClient()).listJourneyRuns({ ...filters, limit });
  printTable(page, options, ['RUN', 'JOURNEY', 'STATUS', 'PARTY', 'KEY', 'STARTED'], (run) => [
    run.runId,
    run.journeyCode,
    run.status,
    run.partyId,
    run.correlationKey,
    run.startedAt,
  ]);
}

export async function sendEvent(
  name: string,
  correlationKey: string,
  { data, key }: { data?: string; key?: string },
): Promise<void> {
  const body = { name, correlationKey, data: data === undefined ? undefined : parseJsonObjectOption('--data', data) };
  const client = await createApiClient();
  const { eventId, replayed } = await client
    .sendJourneyEvent({ body }, { idempotencyKey: key })
    .catch(throwWithRetryKey);
  printLines(`Event ${eventId} ${replayed && key ? 'was already stored' : 'is stored'}.`);
}
