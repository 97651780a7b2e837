// Runs the `sh` blocks of every page, and those of the released documentation.
// CONTRIBUTING.md describes the environment in which a block runs.
import { globSync } from 'node:fs';
import { cp, readFile, writeFile } from 'node:fs/promises';
import { basename, delimiter, dirname, extname, join } from 'node:path';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { SCOPES } from '../../domain/tenants/tenant.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import { startLoopbackServer } from '../../simulators/loopback-server.ts';
import { DEFAULT_SCHEMA_OPTIONS } from '../../store/database/schema-options.ts';
import { openKeylessStore } from '../../store/open-store.ts';
import { createApiKey } from '../../store/tenants/api-keys.ts';
import { createApiClient } from '../harness/api-client.ts';
import { createDatabase } from '../harness/installation.ts';
import { createTempDirectory } from '../harness/temp-directory.ts';
import { launchTidings, waitForDevApi } from '../harness/tidings-process.ts';
import { installPackage } from '../support/installed-package.ts';
import { PAGES, readCodeBlocks, readProjectFile, runShell } from '../support/markdown.ts';

const TIDINGS_URL = /(http:\/\/)?(127\.0\.0\.1|localhost):8097/g;
const EXAMPLE_URL = /https?:\/\/([\w-]+\.)*example\.com/g;
/** Matches a command that would connect to another host or would not terminate. */
const MANUAL_COMMAND =
  /\b(?!examplebank:)\w+:\/\/(?!127\.0\.0\.1:)\S+|"type": *"(surenotify|twilio|ses|smtp|line|fcm|mitake|sendgrid|postmark|resend|mailgun|apns|slack)"|\b(npm|npx|docker) |tidings (dev|serve)\b/;
/** The expected SMS body of the first notification that a script sends, by file name without the extension. */
const EXPECTED_SMS_BODIES = {
  README: /received.*NT\$150/,
  'quick-start': /received.*NT\$150/,
  'quick-start.zh-TW': /繳款NT\$150已入帳/,
};

const getExpectedSmsBody = (path) => EXPECTED_SMS_BODIES[basename(path, extname(path))];

const currentExamples = PAGES.map((path) => ({ path, script: readCodeBlocks(path, 'sh').join('\n') })).filter(
  ({ path, script }) => script !== '' || getExpectedSmsBody(path),
);
const releasedExamples = globSync('test/fixtures/released-examples/*.sh', { cwd: resolvePackagePath() }).map(
  (path) => ({
    path,
    script: readProjectFile(path).trimEnd(),
  }),
);
/** A released script that is identical to the script of a current page is covered by that page's test. */
const changedReleasedExamples = releasedExamples.filter(
  (released) => !currentExamples.some((current) => current.script === released.script),
);

const cleanups = [];
afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

let tempDirectory, executablePath, exampleServer, currentInstallation, releasedInstallation;

/** Starts `tidings dev` from the installed package, on a new database. */
async function startInstallation(name) {
  const { postgresUrl, temporalAddress } = inject('servers');
  const dataDirectory = join(tempDirectory, name);
  const DATABASE_URL = await createDatabase(postgresUrl);
  const settings = { DATABASE_URL, TEMPORAL_ADDRESS: temporalAddress, PORT: '0', TIDINGS_DATA_DIR: dataDirectory };
  const devProcess = launchTidings(['dev'], settings, executablePath);
  cleanups.push(devProcess.kill);
  const adminApi = await waitForDevApi(devProcess);
  const store = openKeylessStore(DATABASE_URL, DEFAULT_SCHEMA_OPTIONS);
  cleanups.push(() => store.close());
  return { adminApi, store, dataDirectory };
}

beforeAll(async () => {
  tempDirectory = await createTempDirectory((cleanup) => cleanups.push(cleanup));
  executablePath = await installPackage(tempDirectory);
  await writeFile(join(tempDirectory, '.curlrc'), 'fail\nsilent\nshow-error\n');
  exampleServer = await startLoopbackServer((_request, response) => response.end('{}'));
  cleanups.push(exampleServer.close);
  currentInstallation = await startInstallation('current');
  // Some scripts change installation-wide state, such as tenant slugs, so two versions cannot share a database.
  if (changedReleasedExamples.length > 0) releasedInstallation = await startInstallation('released');
});

/** Runs `script` as a new tenant of the installation, and returns an API client for that tenant. */
async function runScript({ adminApi, store, dataDirectory }, script) {
  const localScript = script.replace(TIDINGS_URL, adminApi.url).replace(EXAMPLE_URL, exampleServer.url);
  const [manualCommand] = localScript.match(MANUAL_COMMAND) ?? [];
  if (manualCommand) throw new Error(`A block that contains "${manualCommand.trim()}" must be fenced as "sh manual"`);
  const { slug } = await adminApi.createTenant();
  const { apiKey } = await createApiKey(store, slug, 'examples', SCOPES);
  const cwd = join(tempDirectory, slug);
  await cp(resolvePackagePath('examples'), join(cwd, 'examples'), { recursive: true });
  const environment = {
    KEY: apiKey,
    TIDINGS_API_KEY: apiKey,
    TIDINGS_URL: adminApi.url,
    TIDINGS_DATA_DIR: dataDirectory,
    CURL_HOME: tempDirectory,
    PATH: `${dirname(executablePath)}${delimiter}${process.env.PATH}`,
  };
  await runShell(`trap 'echo "Failed: $BASH_COMMAND" >&2' ERR\n${localScript}`, environment, cwd);
  return createApiClient(adminApi.url, apiKey);
}

/** Runs an example's script and, if it has an expected SMS body, checks its first notification. */
async function verifyExample(installation, { path, script }) {
  const api = await runScript(installation, script);

  const expectedBody = getExpectedSmsBody(path);
  if (!expectedBody) return;
  const { notificationId } = (await api.listItems('/notifications')).at(-1);
  expect(await api.waitForFinalStatus(notificationId)).toMatchObject({ status: 'SENT' });
  expect(await api.listItems(`/notifications/${notificationId}/messages`)).toContainEqual(
    expect.objectContaining({ channel: 'SMS', body: expect.stringMatching(expectedBody) }),
  );
}

for (const example of currentExamples) {
  test.concurrent(`the examples in ${example.path} succeed`, () => verifyExample(currentInstallation, example));
}

for (const example of changedReleasedExamples) {
  test.concurrent(`the released examples in ${example.path} succeed`, () =>
    verifyExample(releasedInstallation, example));
}

test.concurrent('the fixture directory contains the released examples', () => {
  expect(releasedExamples.map(({ path }) => basename(path))).toContain('README.sh');
});

test.concurrent('a script fails on an HTTP error, and is not run if it names another host', async () => {
  const unauthenticatedScript = 'curl localhost:8097/api/v1/notifications | cat\ntrue';
  await expect(runScript(currentInstallation, unauthenticatedScript)).rejects.toThrow('401');
  await expect(runScript(currentInstallation, 'echo https://gateway.invalid')).rejects.toThrow('sh manual');
});

test.concurrent('the installed package serves the console', async () => {
  const response = await fetch(`${currentInstallation.adminApi.url}/console/`);
  expect(await response.text()).toBe(await readFile(resolvePackagePath('dist', 'console', 'index.html'), 'utf8'));
});
