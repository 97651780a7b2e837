import { readFile } from 'node:fs/promises';
import type { Route, RouteTestResult } from '../../../client/index.ts';
import { readEventFile } from '../../../services/files/event-file.ts';
import { indentLines, printJson, printLines } from '../../terminal.ts';
import { createApiClient } from './api-client.ts';
import { parseJsonObjectOption } from './arguments.ts';
import { EXIT_NOT_SENT, formatMessageLines, type ReportOptions } from './reports.ts';
import { printTable } from './tables.ts';

function describeAction({ templateCode, journeyCode, journeyEvent, cancelKey }: Route): string {
  if (templateCode) return `send ${templateCode}`;
  if (journeyCode) return `start ${journeyCode}`;
  return journeyEvent ? `signal ${journeyEvent}` : `cancel ${cancelKey}`;
}

export async function listRoutes(options: ReportOptions): Promise<void> {
  const items = await Array.fromAsync((await createApiClient()).all('listRoutes'));
  printTable({ items }, options, ['NAME', 'TOPIC', 'EVENT TYPE', 'ACTION', 'IF'], (route) => [
    route.name,
    route.topic,
    route.eventType,
    describeAction(route) + (route.enabled ? '' : ' (disabled)'),
    route.if,
  ]);
}

export async function deleteRoute(name: string): Promise<void> {
  await (await createApiClient()).deleteRoute({ name });
  printLines(`Deleted ${name}.`);
}

function formatTestLines({ result, reason, detail, action, request, messages = [] }: RouteTestResult, index: number) {
  const summaries = {
    accepted: `${action} ${JSON.stringify(request)}`,
    filtered: 'filtered: the condition is false',
    'dead-letter': `dead letter, ${reason}: ${detail}`,
  };
  const messageLines = messages.flatMap((message) => formatMessageLines(message.channel, message));
  return [`Event ${index + 1}: ${summaries[result]}`, ...messageLines.map(indentLines)];
}

export async function testRoute(name: string, file: string, { json }: ReportOptions): Promise<void> {
  const events = readEventFile(await readFile(file)).map((text, index) =>
    parseJsonObjectOption(`Event ${index + 1}`, text),
  );
  if (events.length === 0) throw new Error(`${file} contains no events`);
  const client = await createApiClient();
  const results: RouteTestResult[] = [];
  for (const body of events) results.push(await client.testRoute({ name, body }));
  if (results.some(({ result }) => result === 'dead-letter')) process.exitCode = EXIT_NOT_SENT;
  if (json) printJson(results);
  else printLines(...results.flatMap(formatTestLines), 'Nothing was sent.');
}

export async function listTopics(): Promise<void> {
  for await (const { topic } of (await createApiClient()).all('listTopics')) printLines(topic);
}

export async function assignTopic(topic: string, slug: string): Promise<void> {
  await (await createApiClient()).assignTopic({ slug, topic });
  printLines(`Assigned ${topic} to ${slug}.`);
}

export async function unassignTopic(topic: string, slug: string): Promise<void> {
  await (await createApiClient()).unassignTopic({ slug, topic });
  printLines(`Removed ${topic} from ${slug}.`);
}
