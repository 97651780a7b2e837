import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Environment } from '../../app/environment.ts';
import { resolvePackagePath } from '../../lib/package-files.ts';
import { type ApiClient, createApiClient } from './api-client.ts';
import { CHILD_PROCESS_FLAGS } from './v8-flags.ts';
import { waitUntil } from './wait-until.ts';

export interface TidingsProcess {
  pid: number;
  stdout(): string;
  /** Returns stdout and stderr, interleaved in arrival order. */
  output(): string;
  /** Waits until the output matches `pattern`. Rejects immediately if the process exits without a match. */
  waitForOutput(pattern: RegExp): Promise<RegExpExecArray>;
  /** Resolves to the exit code, or to null if a signal terminated the process. */
  exited: Promise<number | null>;
  stop(signal?: NodeJS.Signals): Promise<number | null>;
  kill(): Promise<number | null>;
}

/** Returns `process.env` with all Tidings variables removed and `settings` added. */
export function buildChildEnvironment(settings: Environment): Environment {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(TIDINGS_|KAFKA_|TEMPORAL_|DATABASE_URL$|PORT$)/.test(name),
  );
  return { ...Object.fromEntries(inherited), ...settings };
}

/** Spawns the built CLI. */
export function launchTidings(
  args: readonly string[],
  environment: Environment,
  entryPoint = resolvePackagePath('dist', 'cli', 'main.js'),
): TidingsProcess {
  const child = spawn(process.execPath, [...CHILD_PROCESS_FLAGS, entryPoint, ...args], {
    env: buildChildEnvironment(environment),
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let [stdout, output, hasExited] = ['', '', false];
  child.stdout.setEncoding('utf8').on('data', (chunk) => {
    stdout += chunk;
    output += chunk;
  });
  child.stderr.setEncoding('utf8').on('data', (chunk) => {
    output += chunk;
  });
  const exited = once(child, 'close').then(([code]) => {
    hasExited = true;
    return code as number | null;
  });
  function stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    child.kill(signal);
    return exited;
  }
  return {
    pid: child.pid ?? 0,
    stdout: () => stdout,
    output: () => output,
    async waitForOutput(pattern) {
      await waitUntil(`tidings ${args.join(' ')} to print ${pattern}`, () => hasExited || pattern.test(output));
      const match = pattern.exec(output);
      if (!match) throw new Error(`tidings ${args.join(' ')} exited without printing ${pattern}:\n${output}`);
      return match;
    },
    exited,
    stop,
    kill: () => stop('SIGKILL'),
  };
}

/** Waits until `tidings serve` listens, and returns its URL. */
export async function waitForServerUrl(server: TidingsProcess): Promise<string> {
  const [, url = ''] = await server.waitForOutput(/"url":"([^"]+)".*"Listening"/);
  return url;
}

/** Waits until `tidings dev` is ready, and returns a client for the URL and API key that it prints. */
export async function waitForDevApi(devProcess: TidingsProcess): Promise<ApiClient> {
  const [, url = '', apiKey = ''] = await devProcess.waitForOutput(/API +(http\S+).*API key +(\S+).*Ctrl-C/s);
  return createApiClient(url, apiKey);
}
