import { Option } from 'commander';

export const JSON_OPTION = ['--json', 'print JSON'] as const;
export const LIMIT_OPTION = ['--limit <count>', 'maximum number of items, up to 1000', '50'] as const;

function collectRepeatedOption(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

/** The options that `buildRecipientFields` reads. */
export function createRecipientOptions(): Option[] {
  return [
    new Option('--phone <number>', 'phone number, such as 0912345678'),
    new Option('--email <address>', 'email address, such as mei@example.com'),
    new Option('--line-user <id>', 'LINE user id'),
    new Option('--push-token <token>', 'device push token (repeatable)').argParser(collectRepeatedOption),
    new Option('--apns-token <token>', 'APNs device token (repeatable)').argParser(collectRepeatedOption),
    new Option('--chat <destination>', 'Slack channel or user id, #channel, or webhook URL'),
    new Option('--party <id>', 'party id of the recipient; stored addresses are used if none is given'),
    new Option('--account <id>', 'account id of the recipient'),
    new Option('--var <name=value>', 'template variable (repeatable)').argParser(collectRepeatedOption),
    new Option('--variables <json>', 'template variables as a JSON object, for numbers, arrays and nested values'),
  ];
}
