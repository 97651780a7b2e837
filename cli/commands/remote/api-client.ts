import { DEFAULT_HTTP_PORT } from '../../../app/default-port.ts';
import {
  type Client,
  createClient,
  type RetryOptions,
  TidingsProblem,
  TidingsUnreachable,
} from '../../../client/index.ts';
import { readPublishedEnvironment, resolveDataDir } from '../../dev/dev-state.ts';
import { formatErrorMessage } from '../../terminal.ts';

export interface ApiEndpoint {
  url: string;
  apiKey: string | undefined;
}

/** Uses `TIDINGS_URL`, else a running `tidings dev`, else loopback. The dev API key is never sent to `TIDINGS_URL`. */
export async function resolveApiEndpoint(): Promise<ApiEndpoint> {
  const [url, apiKey, port] = ['TIDINGS_URL', 'TIDINGS_API_KEY', 'PORT'].map(
    (name) => process.env[name]?.trim() || undefined,
  );
  const devEnvironment = url ? undefined : await readPublishedEnvironment();
  return {
    url: url ?? devEnvironment?.TIDINGS_URL ?? `http://127.0.0.1:${port ?? DEFAULT_HTTP_PORT}`,
    apiKey: apiKey ?? devEnvironment?.TIDINGS_API_KEY,
  };
}

/** Retries less than the client's default, because the command is interactive. */
export async function createApiClient(retry: RetryOptions = { retries: 4 }): Promise<Client> {
  const { url, apiKey } = await resolveApiEndpoint();
  if (apiKey) return createClient({ url, apiKey, ...retry });
  throw new Error(
    process.env.TIDINGS_URL
      ? 'TIDINGS_API_KEY is required with TIDINGS_URL; create a key with "tidings keys create"'
      : `"tidings dev" is not running in ${resolveDataDir(process.env)}. Start it, or set TIDINGS_URL and TIDINGS_API_KEY.`,
  );
}

/** Returns the idempotency key of a failed request that the server may still have accepted. */
export function getRetryIdempotencyKey(error: unknown): string | undefined {
  const isOutcomeUnknown =
    error instanceof TidingsUnreachable || (error instanceof TidingsProblem && error.status >= 500);
  return isOutcomeUnknown ? error.idempotencyKey : undefined;
}

/** Rethrows `error`, with the `--key` for a safe retry if the server may have accepted the request. */
export function throwWithRetryKey(error: unknown): never {
  const key = getRetryIdempotencyKey(error);
  throw key ? new Error(`${formatErrorMessage(error)}\nTo retry without sending a duplicate, use --key ${key}`) : error;
}

/** Returns a `.catch()` handler that maps responses with one of `statuses` to `undefined`. */
export function ignoreStatusCodes(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof TidingsProblem && statuses.includes(error.status))) throw error;
    return undefined;
  };
}
