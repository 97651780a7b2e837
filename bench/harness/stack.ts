import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import pg from 'pg';
import type { Environment } from '../../app/environment.ts';
import { type ServerProcess, startServerProcess } from '../../cli/dev/embedded/server-process.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import { type ApiClient, createApiClient } from '../../test/harness/api-client.ts';
import { createInstallation, type Installation } from '../../test/harness/installation.ts';
import { pickListenSettings } from '../../test/harness/ports.ts';
import { type Servers, startServers } from '../../test/harness/servers.ts';
import { CHILD_PROCESS_FLAGS } from '../../test/harness/v8-flags.ts';
import type { Metric } from './metrics.ts';
import type { Scope } from './scope.ts';

/** Distinguishes the harness's statements from those of Tidings in the PostgreSQL log. */
export const HARNESS_SQL_TAG = '/* harness */';

interface StackOptions {
  scope: Scope;
  /** Each Tidings process writes its CPU profiles here when it stops. */
  profileDirectory?: string;
}

export interface ScenarioContext extends StackOptions {
  /** Multiplies `count` by `--scale`, rounding up. */
  scaleCount(count: number): number;
  /** The value of `--baseline-rate`. */
  baselineRate?: number;
}

/** Starts its servers in `context.scope`, warms up and measures. Throws if Tidings produces an incorrect result. */
export type Scenario = (context: ScenarioContext) => Promise<Metric[]>;

export interface TidingsServer extends ServerProcess {
  api: ApiClient;
}

/** PostgreSQL and Temporal, configured as by `npm start`, with a migrated database. */
export interface Stack {
  scope: Scope;
  servers: Servers;
  installation: Installation;
  /** Runs `statement` as the superuser, on one persistent connection. */
  query<Row>(statement: string, ...values: unknown[]): Promise<Row[]>;
  /** Starts `tidings serve`, and resolves once all its roles have started. */
  startTidings(options?: { roles?: string; environment?: Environment }): Promise<TidingsServer>;
}

// The memory settings of `npm start` and of the Docker image.
const START_SCRIPT_FLAGS = ['--max-semi-space-size=16'];
const START_SCRIPT_ENVIRONMENT = { MALLOC_ARENA_MAX: '2' };

/** Logs to `logFile`, because reading a pipe would use CPU time on the cores under measurement. */
export function spawnTidings(
  { scope, profileDirectory }: StackOptions,
  options: { args: string[]; environment: Environment; cwd: string; logFile: string; readyPattern: RegExp },
): Promise<ServerProcess> {
  const { args, environment, cwd, logFile, readyPattern } = options;
  const profilerFlags = profileDirectory ? ['--cpu-prof', `--cpu-prof-dir=${profileDirectory}`] : [];
  const { PATH, HOME, XDG_CACHE_HOME, NODE_COMPILE_CACHE } = process.env;
  return scope.acquire(
    () =>
      startServerProcess({
        name: 'Tidings',
        program: process.execPath,
        args: [
          ...START_SCRIPT_FLAGS,
          ...CHILD_PROCESS_FLAGS,
          ...profilerFlags,
          resolvePackagePath('dist', 'cli', 'main.js'),
          ...args,
        ],
        options: {
          cwd,
          env: { PATH, HOME, XDG_CACHE_HOME, NODE_COMPILE_CACHE, ...START_SCRIPT_ENVIRONMENT, ...environment },
        },
        logFile,
        readyPattern,
        stopSignal: 'SIGTERM',
        remediationHint: 'Run `npm run build` first.',
      }),
    // Only a graceful shutdown writes the profiles and stops the servers of `tidings dev`.
    (server) => (profileDirectory || args[0] === 'dev' ? server.stop() : server.kill()),
  );
}

export async function startStack(options: StackOptions): Promise<Stack> {
  const { scope } = options;
  const servers = await scope.acquire(startServers, ({ close }) => close());
  const installation = await scope.acquire(
    () => createInstallation(servers),
    ({ close }) => close(),
  );
  const pool = new pg.Pool({ connectionString: installation.databaseUrl, max: 1 }).on('error', () => {});
  scope.defer(() => pool.end());
  let processCount = 0;
  return {
    scope,
    servers,
    installation,
    query: async (statement, ...values) => (await pool.query(`${HARNESS_SQL_TAG} ${statement}`, values)).rows,
    async startTidings({ roles, environment } = {}) {
      const logFile = join(servers.dataDir, `tidings-${++processCount}-${roles ?? 'all'}.log`);
      const server = await spawnTidings(options, {
        args: roles ? ['serve', '--roles', roles] : ['serve'],
        environment: { ...installation.environment, ...(await pickListenSettings()), ...environment },
        cwd: servers.dataDir,
        logFile,
        readyPattern: /"Working"/,
      });
      const [, url = ''] = /"url":"([^"]+)".*"Listening"/.exec(await readFile(logFile, 'utf8')) ?? [];
      return { ...server, api: createApiClient(url, installation.apiKey) };
    },
  };
}

export async function connectTemporal({ scope, servers }: Stack): Promise<Client> {
  const connect = (): Promise<Connection> => Connection.connect({ address: servers.temporalAddress });
  return new Client({ connection: await scope.acquire(connect, (connection) => connection.close()) });
}
