import type { Journey, JourneySimulation } from '../../../client/index.ts';
import { formatColumns, indentLines, printJson, printLines } from '../../terminal.ts';
import { createApiClient } from './api-client.ts';
import { parseJsonObjectOption, parseJsonOption, parsePositiveInteger } from './arguments.ts';
import {
  buildRunRequest,
  formatRunStatus,
  formatStepNotes,
  type RunOptions,
  setExitCodeIfFailed,
} from './journey-runs.ts';
import { formatMessageLines, type ReportOptions } from './reports.ts';
import { printTable } from './tables.ts';

interface SimulateOptions extends RunOptions {
  startAt?: string;
  revision?: string;
  events?: string;
  responses?: string;
}

function printJourneys(items: Journey[], options: ReportOptions): void {
  printTable({ items }, options, ['CODE', 'REVISION', 'SAVED', 'DESCRIPTION'], (journey) => [
    journey.code,
    journey.revision,
    journey.savedAt,
    journey.description,
  ]);
}

export async function listJourneys(options: ReportOptions): Promise<void> {
  printJourneys(await Array.fromAsync((await createApiClient()).all('listJourneys')), options);
}

export async function listRevisions(code: string, options: ReportOptions): Promise<void> {
  printJourneys(await Array.fromAsync((await createApiClient()).all('listJourneyRevisions', { code })), options);
}

export async function rollBackJourney(code: string, revisionText: string): Promise<void> {
  const body = { revision: parsePositiveInteger('revision', revisionText) };
  const { revision } = await (await createApiClient()).rollBackJourney({ code, body });
  printLines(`Saved revision ${body.revision} of ${code} as revision ${revision}.`);
}

export async function deleteJourney(code: string): Promise<void> {
  await (await createApiClient()).deleteJourney({ code });
  printLines(`Deleted ${code}.`);
}

function formatSimulationLines(simulation: JourneySimulation): string[] {
  const { steps, timeZone } = simulation;
  const formatTime = (time: string): string =>
    Temporal.Instant.from(time).toZonedDateTimeISO(timeZone).toPlainDateTime().toString({ smallestUnit: 'second' });
  const rows = steps.map((step) => [
    step.endedAt ? formatTime(step.endedAt) : '',
    step.id,
    step.type,
    step.status,
    formatStepNotes(step),
  ]);
  const stepLines = formatColumns(rows).flatMap((line, index) => [
    line,
    ...(steps[index]?.messages ?? [])
      .flatMap((message) => formatMessageLines(message.channel, message))
      .map(indentLines),
  ]);
  return [`Times are in ${timeZone}.`, ...stepLines, `${formatRunStatus(simulation)}. Nothing was sent.`];
}

export async function simulateJourney(code: string, options: SimulateOptions): Promise<void> {
  const { startAt, revision, events = '[]', responses = '{}' } = options;
  const body = {
    ...buildRunRequest(options),
    startAt,
    revision: revision === undefined ? undefined : parsePositiveInteger('--revision', revision),
    // The API validates the events.
    events: parseJsonOption('--events', events) as [],
    responses: parseJsonObjectOption('--responses', responses),
  };
  const simulation = await (await createApiClient()).simulateJourney({ code, body });
  setExitCodeIfFailed(simulation);
  if (options.json) printJson(simulation);
  else printLines(...formatSimulationLines(simulation));
}
