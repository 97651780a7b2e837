import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { describe, expect, inject } from 'vitest';
import type { Environment } from '../../../app/environment.ts';
import { startLoopbackServer } from '../../../simulators/loopback-server.ts';
import { generateKeyringText } from '../../../store/crypto/keyring.ts';
import { createDatabase, createInstallation } from '../../harness/installation.ts';
import { reserveClosedAddress } from '../../harness/ports.ts';
import { createTempDirectory } from '../../harness/temp-directory.ts';
import { launchTidings } from '../../harness/tidings-process.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { startFaultInjectionProxy } from '../../support/fault-injection-proxy.ts';
import {
  createTenantTest,
  NO_EARLY_RETRY,
  PHONE,
  SMS_REQUEST,
  saveTemplateContent,
} from '../../support/tenant-test.ts';
import { setUpTestServer } from '../../support/test-server.ts';
import { buildXlsx } from '../../support/workbook.ts';

type CommandResult = { code: number | null; stdout: string; output: string };

async function runTidings(args: string[], environment: Environment): Promise<CommandResult> {
  const child = launchTidings(args, environment);
  return { code: await child.exited, stdout: child.stdout(), output: child.output() };
}

const server = setUpTestServer();
const test = createTenantTest(server).extend<{
  runCli: (...args: string[]) => Promise<CommandResult>;
  directory: string;
  writeTempFile: (name: string, content: string | Buffer) => Promise<string>;
}>({
  async runCli({ api, onTestFinished }, use) {
    const XDG_CACHE_HOME = await createTempDirectory(onTestFinished);
    await use((...args) => runTidings(args, { TIDINGS_URL: api.url, TIDINGS_API_KEY: api.apiKey, XDG_CACHE_HOME }));
  },
  directory: async ({ onTestFinished }, use) => use(await createTempDirectory(onTestFinished)),
  writeTempFile: ({ directory }, use) =>
    use(async (name, content) => {
      await mkdir(dirname(join(directory, name)), { recursive: true });
      await writeFile(join(directory, name), content);
      return join(directory, name);
    }),
});

const SEND_PAYMENT_ARGS = [
  'send',
  'PAYMENT_RECEIVED',
  '--var',
  'amount=15000',
  '--var',
  'currency=TWD',
  '--channels',
  'sms',
];
const matchFailure = (text: string) => ({ code: 1, output: expect.stringContaining(text) });

describe.concurrent('send and status', () => {
  test('sends once per idempotency key, and finds the notification by its number', async ({
    runCli,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider();
    const args = [...SEND_PAYMENT_ARGS, '--phone', '0912345678', '--key', 'payment-1'];

    const notification = JSON.parse((await runCli(...args, '--wait', '--json')).stdout);
    const [replayResult, notificationStatus, tenantStatus] = await Promise.all([
      runCli(...args),
      runCli('status', notification.notificationNo),
      runCli('status'),
    ]);

    expect(notification).toMatchObject({ status: 'SENT', channels: ['SMS'] });
    expect(replayResult).toMatchObject({ code: 0, output: expect.stringContaining('nothing is sent again') });
    expect(gateway.calls).toHaveLength(1);
    expect(notificationStatus.stdout).toMatch(/^SENT\n {2}SMS {2}DELIVERED {2}main.*receipt +SMS, delivery/ms);
    expect(tenantStatus.stdout).toMatch(/1 sent, 0 failed, 0 queued.*main +surenotify.*healthy.*NOTIF/s);
  });

  test('exits with 2 for a failed notification, and with 1 for a rejected or unknown one', async ({
    api,
    runCli,
    addSureNotifyProvider,
  }) => {
    await addSureNotifyProvider();
    await api.requestOrThrow('POST', '/suppressions', { address: PHONE, reason: 'Asked' });

    const results = await Promise.all([
      runCli(...SEND_PAYMENT_ARGS, '--phone', PHONE, '--wait'),
      runCli('send', 'PAYMENT_RECEIVED', '--variables', '{"amount":1}', '--phone', PHONE),
      runCli('status', 'nothing'),
    ]);

    expect(results).toMatchObject([
      { code: 2, stdout: expect.stringContaining('FAILED SUPPRESSED') },
      matchFailure('CC-NOT-1003: currency is missing'),
      matchFailure('No notification or batch'),
    ]);
  });

  test('--dry-run preserves leading zeros, parses false, and replaces terminal control characters', async ({
    api,
    runCli,
  }) => {
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ card }}{% if vip %} VIP{% endif %} {{ name }}');
    const result = await runCli(
      'send',
      'NOTE',
      '--var',
      'card=0042',
      '--var',
      'vip=false',
      '--var',
      'name=a=\x1b[2J',
      '--dry-run',
    );
    expect(result.stdout).toBe('SMS, 1 segment\n  0042 a=\uFFFD[2J\n\nNothing was sent.\n');
  });

  test('sends a workbook, and lists its unused columns', async ({ runCli, addSureNotifyProvider, writeTempFile }) => {
    const gateway = await addSureNotifyProvider();
    const rows = [
      ['手機', 'amount', 'currency', 'notes'],
      [912000001, 150000, 'TWD', 'a'],
    ];
    const file = await writeTempFile('payments.XLSX', buildXlsx({ Payments: rows }));

    const result = await runCli('send', 'PAYMENT_RECEIVED', '--csv', file, '--channels', 'SMS', '--wait');

    expect(result).toMatchObject({ code: 0, output: expect.stringContaining('Unused columns: notes') });
    expect(gateway.messages).toMatchObject([{ address: '+886912000001', content: expect.stringContaining('1,500') }]);
  });

  test('warns of rows that will expire, and prints the estimated finish', async ({
    runCli,
    addSureNotifyProvider,
    writeTempFile,
  }) => {
    await addSureNotifyProvider({ ratePerSecond: 0.01 });
    const file = await writeTempFile('limited.csv', `phone,amount,currency\n${`${PHONE},100,TWD\n`.repeat(12)}`);
    const times = ['--send-at', '2060-01-01T00:00:00Z', '--expires-at', '2060-01-01T00:16:40Z'];
    const args = ['send', 'PAYMENT_RECEIVED', '--csv', file, '--channels', 'SMS', ...times];

    for (const { stdout, output } of [await runCli(...args, '--dry-run'), await runCli(...args)]) {
      expect(output).toContain('Warning: About 3 rows will expire before they are sent');
      expect(stdout).toContain('Estimated finish: 2060-01-01T00:16:40Z, at the rate limit of main; about 3 rows');
    }
  });

  test('previews a Big5 file, retries the upload after a dropped response, and never sends it twice', async ({
    api,
    runCli,
    addSureNotifyProvider,
    writeTempFile,
    onTestFinished,
  }) => {
    const gateway = await addSureNotifyProvider();
    await saveTemplateContent(api, 'NOTE', ['SMS'], '{{ name }}');
    const big5Character = Buffer.from([0xa4, 0xfd]);
    const file = await writeTempFile(
      'a.csv',
      Buffer.concat([
        Buffer.from('phone,name\r\n0912000001,'),
        big5Character,
        Buffer.from(`\r\n912000002,${'a'.repeat(161)}`),
      ]),
    );
    const args = ['send', 'NOTE', '--csv', file, '--encoding', 'big5'];
    const proxy = await startFaultInjectionProxy(api.url, ['drop-response']);
    onTestFinished(proxy.close);

    const [resultWithoutEncoding, dryRunResult] = await Promise.all([
      runCli(...args.slice(0, 4)),
      runCli(...args, '--dry-run'),
    ]);
    expect(resultWithoutEncoding).toMatchObject(matchFailure("specify the file's encoding"));
    expect(dryRunResult.stdout).toMatch(/^Row 2, SMS\n {2}王\n.*2 rows, 3 SMS segments/s);
    expect(await api.listItems('/batches')).toEqual([]);

    const sendResult = await runTidings([...args, '--wait', '--json'], {
      TIDINGS_URL: proxy.url,
      TIDINGS_API_KEY: api.apiKey,
    });
    const batch = JSON.parse(sendResult.stdout);
    expect(batch).toMatchObject({ rows: 2, sent: 2 });
    expect(sendResult.output).toMatch(/Uploading \[#+\] 100%.*Sending \[#+\] 100% 2 sent/s);

    expect(
      await Promise.all([runCli(...args), runCli(...args, '--language', 'en'), runCli('status', batch.batchId)]),
    ).toMatchObject([
      { code: 0, output: expect.stringContaining('is not sent again') },
      matchFailure('already sent with different options'),
      { code: 0, stdout: expect.stringContaining('FINISHED: 2 rows, 2 sent') },
    ]);
    expect(await api.listItems('/batches')).toHaveLength(1);
    expect(gateway.calls).toHaveLength(2);
  });

  test('reports the invalid rows of a large file that is rejected before the upload completes', async ({
    api,
    runCli,
    addSureNotifyProvider,
    writeTempFile,
  }) => {
    await addSureNotifyProvider();
    const file = await writeTempFile('a.csv', `phone,amount,currency\n${'12,100,TWD\n'.repeat(500_000)}`);

    const result = await runCli('send', 'PAYMENT_RECEIVED', '--csv', file);

    expect(result).toMatchObject(matchFailure(`${file}:2: phone is not a valid number`));
    expect(result.output).toContain('Nothing was sent: 100 errors, or more.');
    expect(await api.listItems('/batches')).toEqual([]);
  });

  test('discovers tidings dev from TIDINGS_DATA_DIR, and does not send its API key to another URL', async ({
    api,
    directory,
    writeTempFile,
  }) => {
    await writeTempFile('running.json', JSON.stringify({ TIDINGS_URL: api.url, TIDINGS_API_KEY: api.apiKey }));
    const results = await Promise.all([
      runTidings(['status'], { TIDINGS_DATA_DIR: directory }),
      runTidings(['status'], { TIDINGS_DATA_DIR: directory, TIDINGS_URL: api.url }),
      runTidings(['status'], { TIDINGS_DATA_DIR: join(directory, 'other') }),
    ]);
    expect(results).toMatchObject([
      { code: 0, stdout: expect.stringContaining(api.slug) },
      matchFailure('TIDINGS_API_KEY is required'),
      matchFailure('"tidings dev" is not running in'),
    ]);
  });
});

describe.concurrent('templates', () => {
  test('push is atomic, saves only changes, and deletes only with --prune', async ({
    api,
    runCli,
    directory,
    writeTempFile,
  }) => {
    const pushTemplates = (...extraArgs: string[]) => runCli('templates', 'push', directory, ...extraArgs);
    await writeTempFile('BILL/policy.json', '\uFEFF{ "category": "bills" }\r\n');
    await writeTempFile('BILL/SMS.liquid', '\uFEFFDue:\r\n{{ due }}\r\n');
    const emailFile = await writeTempFile('BILL/EMAIL.zh_tw.liquid', '---\r\nsubject: 帳單\r\n---\r\n<p>\r\n {% if %}');
    await writeTempFile('README.md', 'Ours');

    expect(await pushTemplates()).toMatchObject(matchFailure(`${emailFile}:5:`));
    await writeTempFile('BILL/EMAIL.zh_tw.liquid', '---\r\nsubject: 帳單\r\n---\r\n<p>');
    expect((await pushTemplates('--dry-run')).stdout).toContain('3 changes would be made');
    expect((await api.request('GET', '/templates/BILL')).status).toBe(404);

    expect((await pushTemplates()).stdout).toMatch(/^add +BILL\/policy.json\n.*3 changes made/s);
    const savedTemplate = await api.requestOrThrow('GET', '/templates/BILL');
    expect(savedTemplate.category).toBe('bills');
    expect(savedTemplate.texts).toMatchObject([
      { channel: 'EMAIL', locale: 'zh-TW', subject: '帳單', body: '<p>' },
      { channel: 'SMS', locale: '*', body: 'Due:\n{{ due }}' },
    ]);

    await rm(emailFile);
    expect((await pushTemplates()).stdout).toMatch(/^keep +BILL\/EMAIL.zh-TW.liquid.*\nNothing to change/);
    await pushTemplates('--prune');
    expect((await api.requestOrThrow('GET', '/templates/BILL')).texts).toEqual([savedTemplate.texts[1]]);
    expect(await runCli('templates', 'push', join(directory, 'mistyped'), '--prune')).toMatchObject(
      matchFailure('contains no templates'),
    );
  });

  test("push prints each template's warnings as of its last change", async ({ runCli, directory, writeTempFile }) => {
    await writeTempFile('BILL/policy.json', '{ "mandatory": true, "throttle": { "limit": 1, "per": "1d" } }');
    await writeTempFile('BILL/SMS.liquid', 'Due');
    const { stdout } = await runCli('templates', 'push', directory);
    expect(stdout.match(/^warning.*/gm)).toEqual([
      'warning: BILL: throttle has no effect: a mandatory template is never throttled',
    ]);
  });

  test('push does not undo an edit made since the last pull, unless --force is given', async ({
    api,
    runCli,
    directory,
    writeTempFile,
  }) => {
    await saveTemplateContent(api, 'NOTE', ['SMS'], 'Original');
    await runCli('templates', 'pull', directory);
    await saveTemplateContent(api, 'NOTE', ['SMS'], 'Edited on the server');
    await api.requestOrThrow('PUT', '/templates/NOTE', { mandatory: true });
    await writeTempFile('NOTE/SMS.liquid', 'Edited locally');
    await writeTempFile('NOTE/policy.json', '{ "category": "notes" }');

    const { code, output } = await runCli('templates', 'push', directory);
    expect(code).toBe(1);
    expect(output).toMatch(/policy.json: was added on the server.*SMS.liquid: was changed on the server.*2 conflicts/s);
    expect(await api.requestOrThrow('GET', '/templates/NOTE')).toMatchObject({
      mandatory: true,
      texts: [{ body: 'Edited on the server' }],
    });

    await runCli('templates', 'push', directory, '--force');
    expect(await api.requestOrThrow('GET', '/templates/NOTE')).toMatchObject({
      category: 'notes',
      texts: [{ body: 'Edited locally' }],
    });
  });

  test('push saves the rich fields of a file, and pull then finds no difference', async ({
    api,
    runCli,
    directory,
    writeTempFile,
  }) => {
    await writeTempFile(
      'NOTE/PUSH.liquid',
      '---\nurl: /bills/{{ id }}\ndata: {\n  "screen": "bills", "id": "{{ id }}"\n}\n---\nPaid',
    );
    await runCli('templates', 'push', directory);
    expect(await api.requestOrThrow('GET', '/templates/NOTE/PUSH/*')).toMatchObject({
      url: '/bills/{{ id }}',
      data: { screen: 'bills', id: '{{ id }}' },
    });
    expect((await runCli('templates', 'pull', directory)).stdout).toContain('Nothing to change.');
  });

  test('push does not overwrite a variant that is saved after it has listed the templates', async ({
    api,
    directory,
    writeTempFile,
    onTestFinished,
  }) => {
    await writeTempFile('NOTE/SMS.liquid', 'Edited locally');
    const proxy = await startLoopbackServer(async ({ method, url, headers, body }, response) => {
      if (method === 'PUT') await saveTemplateContent(api, 'NOTE', ['SMS'], 'Edited on the server');
      const path = url.pathname.replace('/api/v1', '');
      const upstream = await api.request(method, path, body || undefined, {
        'if-none-match': headers['if-none-match'],
      });
      response
        .writeHead(upstream.status, { 'content-type': upstream.headers['content-type'] })
        .end(JSON.stringify(upstream.body));
    });
    onTestFinished(proxy.close);
    const XDG_CACHE_HOME = await createTempDirectory(onTestFinished);

    expect(
      await runTidings(['templates', 'push', directory], {
        TIDINGS_URL: proxy.url,
        TIDINGS_API_KEY: api.apiKey,
        XDG_CACHE_HOME,
      }),
    ).toMatchObject(matchFailure('NOTE/SMS.liquid: was changed on the server during this push'));
    expect(await api.requestOrThrow('GET', '/templates/NOTE/SMS/*')).toMatchObject({ body: 'Edited on the server' });
  });

  test('pull writes the saved templates, and does not rewrite an equivalent file', async ({
    api,
    runCli,
    directory,
    writeTempFile,
  }) => {
    await saveTemplateContent(api, 'NOTE', ['SMS', 'PUSH'], 'one\ntwo');
    const equivalentFile = await writeTempFile('NOTE/SMS.liquid', '\uFEFFone\r\ntwo');
    await writeTempFile('NOTE/EMAIL.en.liquid', 'old {% if');

    await runCli('templates', 'pull', directory, '--dry-run', '--prune');
    expect(await readdir(join(directory, 'NOTE'))).toEqual(['EMAIL.en.liquid', 'SMS.liquid']);
    await runCli('templates', 'pull', directory, '--prune');

    expect(await readdir(directory, { recursive: true })).toEqual(['NOTE', 'NOTE/PUSH.liquid', 'NOTE/SMS.liquid']);
    expect(await readFile(join(directory, 'NOTE/PUSH.liquid'), 'utf8')).toBe('---\nsubject: Notice\n---\none\ntwo\n');
    expect(await readFile(equivalentFile, 'utf8')).toBe('\uFEFFone\r\ntwo');
  });

  test('push --global requires the admin scope, and pull --inherited includes global templates', async ({
    runCli,
    directory,
    writeTempFile,
  }) => {
    await writeTempFile('global/SHARED/SMS.en.liquid', 'shared');
    const args = ['templates', 'push', join(directory, 'global'), '--global'];

    expect(await runCli(...args)).toMatchObject(matchFailure('"admin"'));
    await runTidings(args, { TIDINGS_URL: server.url, TIDINGS_API_KEY: server.api.apiKey });
    await runCli('templates', 'pull', join(directory, 'own'), '--inherited');

    expect(await readFile(join(directory, 'own/SHARED/SMS.en.liquid'), 'utf8')).toBe('shared\n');
    expect(await readdir(join(directory, 'own/AUTH_APPROVED'))).toEqual(await readdir('templates/AUTH_APPROVED'));
  });
});

describe.concurrent('doctor', () => {
  async function runDoctor(environment: Environment) {
    const { code, stdout } = await server.installation.run(['doctor', '--json'], {
      TIDINGS_URL: server.url,
      ...environment,
    });
    const findings: Record<string, string>[] = JSON.parse(stdout);
    const lines = findings.map(
      ({ verdict, subject, fact, advice }) => `${verdict} ${subject}: ${fact}. ${advice ?? ''}`,
    );
    return { code, lines, failed: lines.filter((line) => line.startsWith('FAIL')) };
  }
  const toMatchers = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

  /** Retries, because `doctor` also reports a server that is briefly slow under load. Returns all output lines. */
  const waitForDoctorFailures = (environment: Environment, ...patterns: RegExp[]) =>
    waitUntil(`doctor to report exactly the failures [${patterns}]`, async () => {
      const { code, lines, failed } = await runDoctor(environment);
      expect({ code, failed }).toEqual({ code: patterns.length > 0 ? 1 : 0, failed: toMatchers(...patterns) });
      return lines;
    });

  test('passes on a healthy installation, then reports a provider account error', async ({
    api,
    addSureNotifyProvider,
  }) => {
    const gateway = await addSureNotifyProvider(NO_EARLY_RETRY);
    const healthyOutput = await waitForDoctorFailures({ TIDINGS_API_KEY: api.apiKey });
    expect(healthyOutput).toEqual(
      expect.arrayContaining(toMatchers(/^ok Migrations/, /^ok Workers/, /^ok Provider main/)),
    );

    gateway.setBehavior(() => ({ status: 403 }));
    await api.sendNotification(SMS_REQUEST);
    await waitUntil(
      'the provider account error',
      async () => (await api.requestOrThrow('GET', '/providers/main')).health.problems[0],
    );
    await waitForDoctorFailures({ TIDINGS_API_KEY: api.apiKey }, /Provider main: ACCOUNT_FAULT.*check its key/);
  });

  test('reports each unreachable server without printing passwords', async ({ onTestFinished }) => {
    const address = await reserveClosedAddress(onTestFinished);
    const { failed } = await runDoctor({
      DATABASE_URL: `postgres://bank:hunter2@${address}/tidings`,
      TEMPORAL_ADDRESS: address,
      KAFKA_BROKERS: address,
      TIDINGS_URL: `http://${address}`,
    });
    expect(failed).toEqual(
      toMatchers(
        /PostgreSQL.*ECONNREFUSED.*DATABASE_URL/,
        /Temporal.*TEMPORAL_ADDRESS/s,
        /Kafka.*KAFKA_BROKERS/,
        /API.*TIDINGS_URL/,
      ),
    );
    expect(failed.join()).not.toContain('hunter2');
  });

  test('reports invalid settings, pending migrations, a missing namespace and incorrect keys', async () => {
    const DATABASE_URL = await createDatabase(inject('servers').postgresUrl);
    const wrongKeys = { TIDINGS_ENCRYPTION_KEYS: generateKeyringText(), TIDINGS_API_KEY: 'wrong' };
    await Promise.all([
      waitForDoctorFailures(
        { TIDINGS_BRAND: '', TIDINGS_LOG_LEVEL: 'loud' },
        /TIDINGS_BRAND: is required/,
        /TIDINGS_LOG_LEVEL/,
      ),
      waitForDoctorFailures({ DATABASE_URL, TEMPORAL_NAMESPACE: 'missing' }, /tidings migrate/, /Create the namespace/),
      waitForDoctorFailures(wrongKeys, /Encryption keys/, /API key: CC-PLT-4010/),
    ]);
  });

  test('reports that no worker is running', async ({ onTestFinished }) => {
    const installation = await createInstallation(inject('servers'));
    onTestFinished(installation.close);
    const { url } = await installation.serve({ roles: 'api' });
    expect((await runDoctor({ ...installation.environment, TIDINGS_URL: url })).failed).toContainEqual(
      expect.stringMatching(/Workers: none/),
    );
  });
});
