import { Argument, type Command, Option } from 'commander';
import { createRecipientOptions, JSON_OPTION, LIMIT_OPTION } from './options.ts';

const WAIT_OPTION = ['--wait', 'wait for the run to end; exit with code 2 if it failed'] as const;
const KEY_OPTION = ['--key <key>', 'idempotency key (default: random)'] as const;

const loadJourneys = () => import('./journeys.ts');
const loadRuns = () => import('./journey-runs.ts');

function addRunRequestOptions(command: Command): Command {
  for (const option of createRecipientOptions()) command.addOption(option);
  return command
    .option('--language <tag>', 'language tag, such as zh-TW or en')
    .option('--correlation-key <key>', 'key of the journey events that reach the run')
    .option(...JSON_OPTION);
}

function addDefinitionCommands(journeys: Command): void {
  journeys
    .command('list')
    .description('list the journeys')
    .option(...JSON_OPTION)
    .action(async (options) => (await loadJourneys()).listJourneys(options));
  journeys
    .command('revisions <code>')
    .description("list a journey's revisions, newest first")
    .option(...JSON_OPTION)
    .action(async (code, options) => (await loadJourneys()).listRevisions(code, options));
  journeys
    .command('rollback <code> <revision>')
    .description('save an earlier revision as the current one')
    .action(async (code, revision) => (await loadJourneys()).rollBackJourney(code, revision));
  journeys
    .command('delete <code>')
    .description('delete a journey; its runs continue')
    .action(async (code) => (await loadJourneys()).deleteJourney(code));
  addRunRequestOptions(journeys.command('simulate <code>'))
    .description('print the steps, times and messages of a run, without sending')
    .option('--start-at <time>', 'start of the simulated run, such as 2030-01-31T09:00:00+08:00')
    .option('--revision <number>', 'revision to simulate (default: the current one)')
    .option('--events <json>', 'JSON array of the events, engagements, results and replies to assume')
    .option('--responses <json>', 'JSON object with the response of each fetch step, by step id')
    .action(async (code, options) => (await loadJourneys()).simulateJourney(code, options));
}

function addRunCommands(journeys: Command): void {
  addRunRequestOptions(journeys.command('start <code>'))
    .description('start a run')
    .option(...KEY_OPTION)
    .option(...WAIT_OPTION)
    .action(async (code, options) => (await loadRuns()).startRun(code, options));
  journeys
    .command('runs [code]')
    .description('list runs, newest first')
    .option('--party <id>', 'filter by party id')
    .option('--account <id>', 'filter by account id')
    .option('--correlation-key <key>', 'filter by correlation key')
    .addOption(
      new Option('--status <status>', 'filter by status, such as RUNNING').argParser((text) => text.toUpperCase()),
    )
    .option(...LIMIT_OPTION)
    .option(...JSON_OPTION)
    .action(async (code, options) => (await loadRuns()).listRuns(code, options));
  journeys
    .command('status <run-id>')
    .description('show a run and its steps')
    .option(...WAIT_OPTION)
    .option(...JSON_OPTION)
    .action(async (runId, options) => (await loadRuns()).showRun(runId, options));
  journeys
    .command('cancel <run-id>')
    .description('cancel a run and what it has not sent')
    .option(...JSON_OPTION)
    .action(async (runId, options) => (await loadRuns()).cancelRun(runId, options));
  journeys
    .command('event <name> <correlation-key>')
    .description('send a journey event to every run with the key')
    .option('--data <json>', 'JSON object for the wait step')
    .option(...KEY_OPTION)
    .action(async (name, correlationKey, options) => (await loadRuns()).sendEvent(name, correlationKey, options));
}

function addRouteCommands(program: Command): void {
  const loadRoutes = () => import('./routes.ts');
  const routes = program.command('routes').description('list, test and delete saved Kafka routes; "push" saves them');
  routes
    .command('list')
    .description('list the saved routes')
    .option(...JSON_OPTION)
    .action(async (options) => (await loadRoutes()).listRoutes(options));
  routes
    .command('test <name> <file>')
    .description('show what a route would do with each event in a file; exit with code 2 for a dead letter')
    .option(...JSON_OPTION)
    .action(async (name, file, options) => (await loadRoutes()).testRoute(name, file, options));
  routes
    .command('delete <name>')
    .description('delete a route')
    .action(async (name) => (await loadRoutes()).deleteRoute(name));

  const topics = program.command('topics').description('list and assign the Kafka topics that routes can use');
  topics
    .command('list')
    .description("list the tenant's topics")
    .action(async () => (await loadRoutes()).listTopics());
  topics
    .command('assign <topic> <tenant>')
    .description('assign a topic to a tenant (scope admin)')
    .action(async (topic, slug) => (await loadRoutes()).assignTopic(topic, slug));
  topics
    .command('unassign <topic> <tenant>')
    .description('remove a topic from a tenant (scope admin)')
    .action(async (topic, slug) => (await loadRoutes()).unassignTopic(topic, slug));
}

function addReplyCommands(program: Command): void {
  program
    .command('replies')
    .description('list replies, newest first; the sender and the text need the scope reveal')
    .option('--party <id>', 'filter by party id')
    .option('--notification <id>', 'filter by notification id')
    .option(...LIMIT_OPTION)
    .option(...JSON_OPTION)
    .action(async (options) => (await import('./replies.ts')).listReplies(options));
  program
    .command('engagement <notification-id>')
    .addArgument(new Argument('[kind]', 'engagement to report').choices(['seen', 'clicked']))
    .description('show when a notification was seen and clicked, or report that it was')
    .option(...JSON_OPTION)
    .action(async (id, kind, options) => (await import('./replies.ts')).runEngagement(id, kind, options));
}

/** Registers the commands for journeys, and for the routes, replies and engagements that drive them. */
export function addJourneyCommands(program: Command): void {
  const journeys = program.command('journeys').description('simulate, start and inspect journeys; "push" saves them');
  addDefinitionCommands(journeys);
  addRunCommands(journeys);
  addRouteCommands(program);
  addReplyCommands(program);
}
