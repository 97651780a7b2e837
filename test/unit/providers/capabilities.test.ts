import { describe, expect, test } from 'vitest';
import { selectPrimaryProviders } from '../../../domain/acceptance/channel-selection.ts';
import { MESSAGE_FIELDS } from '../../../domain/providers/capabilities.ts';
import { resolvePackagePath } from '../../../lib/package-files.ts';
import { PROVIDER_TYPES } from '../../../providers/registry.ts';

const MATRIX_PAGE = 'docs/reference/capabilities.md';
const UPDATE_COMMAND = 'npx vitest run --project unit providers/capabilities --update';

const INTRODUCTION = `<!-- Generated from each adapter's getCapabilities(). To regenerate it, run: ${UPDATE_COMMAND} -->

# Capabilities

The optional message fields that each [gateway](gateways.md) carries, with its example configuration. A size is the
limit for all attachments of one message, before encoding.

A provider that cannot carry a field of a message is skipped. If none remains on that channel, the request is rejected
with \`CC-NOT-1002\`, which names the field.
`;

const formatCode = (text) => `\`${text}\``;

/** Pads the columns as the formatter does. */
function formatTable(header, rows) {
  const widths = header.map((_, index) => Math.max(...[header, ...rows].map((cells) => cells[index].length)));
  const formatRow = (cells) => `| ${cells.map((cell, index) => cell.padEnd(widths[index])).join(' | ')} |\n`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(formatRow).join('');
}

function formatCell({ fields = [], maxAttachmentBytes }, field) {
  if (!fields.includes(field)) return '';
  return field === 'attachments' && maxAttachmentBytes
    ? `${Number((maxAttachmentBytes / 2 ** 20).toFixed(1))} MiB`
    : 'Yes';
}

/** Channels with identical cells share a row. */
function buildRows(type, { channels, config, getCapabilities }) {
  const [example] = config.meta().examples;
  const exampleConfig = config.safeParse(example).data ?? example;
  const channelsByCells = Map.groupBy(channels, (channel) =>
    MESSAGE_FIELDS.map((field) => formatCell(getCapabilities(exampleConfig, channel), field)).join(' | '),
  );
  return [...channelsByCells].map(([cells, group]) => [
    formatCode(type),
    group.map(formatCode).join(', '),
    ...cells.split(' | '),
  ]);
}

test('the feature matrix matches the adapters', async () => {
  const header = ['Type', 'Channels', ...MESSAGE_FIELDS.map(formatCode)];
  const rows = Object.keys(PROVIDER_TYPES)
    .toSorted()
    .flatMap((type) => buildRows(type, PROVIDER_TYPES[type]));
  const page = `${INTRODUCTION}\n${formatTable(header, rows)}`;
  await expect(page, `${MATRIX_PAGE} is outdated. To regenerate it, run: ${UPDATE_COMMAND}`).toMatchFileSnapshot(
    resolvePackagePath(MATRIX_PAGE),
  );
});

describe('routing', () => {
  const buildProvider = (name, capabilities) => ({
    account: { name, type: 'http' },
    channel: 'EMAIL',
    capabilities,
    validateContent: () => undefined,
  });
  const selectProvider = (providers, { content, ...parts }) => {
    const message = { to: { field: 'email', address: 'a@example.com' }, content: { body: 'b', ...content }, ...parts };
    return selectPrimaryProviders([{ channel: 'EMAIL', slot: 0, message }], () => providers, false)[0];
  };
  const MESSAGES = {
    attachments: { attachments: [{ filename: 'a.pdf', size: 10 }] },
    cc: { email: { cc: ['b@example.com'] } },
    bcc: { email: { bcc: ['b@example.com'] } },
    replyTo: { email: { replyTo: 'b@example.com' } },
    url: { content: { url: 'https://example.com' } },
    imageUrl: { content: { imageUrl: 'https://example.com/a.png' } },
    data: { content: { data: { screen: 'bill' } } },
    actions: { content: { actions: [{ label: 'Pay', url: 'https://example.com' }] } },
    lineMessage: { content: { lineMessage: { type: 'flex' } } },
  };

  test.each(MESSAGE_FIELDS)('skips a provider without %s, and names the field if none remains', (field) => {
    const limited = buildProvider('limited', { fields: MESSAGE_FIELDS.filter((other) => other !== field) });
    const capable = buildProvider('capable', { fields: [field] });
    expect(selectProvider([limited, capable], MESSAGES[field])).toBe('capable');
    expect(() => selectProvider([limited], MESSAGES[field])).toThrow(
      expect.objectContaining({ code: 'CC-NOT-1002', message: `EMAIL: Provider limited does not support ${field}` }),
    );
  });

  test('an empty list or object needs no capability', () => {
    const message = { email: { cc: [] }, attachments: [], content: { data: {}, actions: [] } };
    expect(selectProvider([buildProvider('plain', {})], message)).toBe('plain');
  });

  test('the size limit applies to the sum of the attachments', () => {
    const providers = [10, 11].map((limit) =>
      buildProvider(`limit-${limit}`, { fields: ['attachments'], maxAttachmentBytes: limit }),
    );
    const selectForSizes = (...sizes) => selectProvider(providers, { attachments: sizes.map((size) => ({ size })) });
    expect([selectForSizes(5, 5), selectForSizes(5, 6)]).toEqual(['limit-10', 'limit-11']);
    expect(() => selectForSizes(6, 6)).toThrow('supports attachments of 11 bytes in total, and these have 12');
  });
});
