import { Argument, type Command, Option } from 'commander';
import { EXECUTIONS, MODES, PRIORITIES } from '../../../domain/notification/notification.ts';
import { createRecipientOptions, JSON_OPTION } from './options.ts';
import { addJourneyCommands } from './register-journeys.ts';

function addSendCommand(program: Command): void {
  const singleNotificationOptions = [
    ...createRecipientOptions(),
    new Option('--priority <priority>', 'override the template priority').choices(PRIORITIES),
  ];
  const sendCommand = program
    .command('send <template>')
    .description('send one notification, or one for each row of a CSV file');
  for (const option of singleNotificationOptions)
    sendCommand.addOption(option.conflicts('csv').helpGroup('Single notification options:'));
  sendCommand
    .optionsGroup('CSV options:')
    .option(
      '--csv <file>',
      'CSV or .xlsx file; columns such as phone, email, partyId and sendAt set request fields, and the others are variables',
    )
    .option('--encoding <name>', 'encoding of a CSV file that is not Unicode, such as big5')
    .addOption(
      new Option('--execution <execution>', 'one workflow per row, or for many (default: grouped)').choices(EXECUTIONS),
    )
    .optionsGroup('Common options:')
    .option('--channels <list>', 'comma-separated channels to use, such as EMAIL,SMS')
    .option('--language <tag>', 'language tag, such as zh-TW or en')
    .addOption(new Option('--mode <mode>', 'override the template mode').choices(MODES))
    .option('--send-at <time>', 'scheduled send time, such as 2030-01-31T09:00:00+08:00')
    .option('--expires-at <time>', 'time after which no attempt is made')
    .option('--key <key>', 'idempotency key (default: random; with --csv, a hash of the file)')
    .option('--dry-run', 'print the messages and SMS segment counts without sending')
    .addOption(
      new Option('--wait', 'wait for the final status; exit with code 2 if any notification failed').conflicts(
        'dryRun',
      ),
    )
    .option(...JSON_OPTION)
    .action(async (template, options) => {
      if (options.csv !== undefined) return (await import('./send-csv.ts')).sendCsv(template, options);
      if (options.execution) throw new Error('--execution requires --csv');
      if (options.encoding) throw new Error('--encoding requires --csv');
      return (await import('./send.ts')).runSend(template, options);
    });
}

/** Adds `pull` and `push` to `parent`, and returns them. */
function addSyncCommands(parent: Command, resources: string, directoryArgument: Argument): [Command, Command] {
  const addCommand = (name: string, description: string, pruneDescription: string): Command =>
    parent
      .command(name)
      .description(description)
      .addArgument(directoryArgument)
      .option('--dry-run', 'print the diff without applying it')
      .option('--prune', `remove ${pruneDescription}`);
  return [
    addCommand('pull', `write the saved ${resources} to files`, 'files that have no saved counterpart').option(
      '--inherited',
      'include global and built-in templates',
    ),
    addCommand(
      'push',
      `validate the files of ${resources}, then save the changed ones`,
      'what is saved and has no file',
    ).option('--force', 'overwrite changes made on the server since the last pull or push'),
  ];
}

function addPullAndPushCommands(program: Command): void {
  const rootArgument = new Argument('[directory]', 'contains templates/, journeys/ and routes/').default('.');
  const [pull, push] = addSyncCommands(program, 'templates, journeys and routes', rootArgument);
  pull.action(async (directory, options) => (await import('../sync/commands.ts')).pullAll(directory, options));
  push.action(async (directory, options) => (await import('../sync/commands.ts')).pushAll(directory, options));
}

function addTemplateCommands(program: Command): void {
  const templatesCommand = program.command('templates').description('pull or push only templates');
  const directoryArgument = new Argument('[directory]', 'contains one subdirectory per template').default('templates');
  const [pull, push] = addSyncCommands(templatesCommand, 'templates', directoryArgument).map((command) =>
    command.option('--global', "use the global templates instead of the tenant's"),
  );
  pull?.action(async (directory, options) => (await import('../templates/sync.ts')).pullTemplates(directory, options));
  push?.action(async (directory, options) => (await import('../templates/sync.ts')).pushTemplates(directory, options));
}

/** Registers the commands that use the HTTP API. */
export function addRemoteCommands(program: Command): void {
  addSendCommand(program);
  program
    .command('status [id]')
    .description('show a notification (by id or number) or a batch; without an id, summarize the last 24 hours')
    .option('--wait', 'wait for the final status; exit with code 2 if any notification failed')
    .option(...JSON_OPTION)
    .action(async (id, options) => (await import('./status.ts')).runStatus(id, options));
  addPullAndPushCommands(program);
  addTemplateCommands(program);
  addJourneyCommands(program);
  program
    .command('doctor')
    .description('check settings, PostgreSQL, Temporal, Kafka, the API and providers, and suggest fixes')
    .option(...JSON_OPTION)
    .action(async (options) => (await import('../doctor/doctor.ts')).runDoctor(options));
}
