import { OPERATIONS } from './generated/operations.ts';
import type { Batch, JourneyRun, Notification } from './generated/types.ts';
import type { Operations } from './methods.ts';
import { type OperationInput, prepareRequest } from './request.ts';
import { sendWithRetries, sleep } from './retry.ts';
import type { CallOptions, ClientOptions, ConditionalOptions, KeyedOptions } from './types.ts';

export { TidingsProblem, TidingsUnreachable } from './errors.ts';
export type * from './generated/types.ts';
export type { Operations } from './methods.ts';
export type {
  BinaryFile,
  CallOptions,
  ClientOptions,
  ConditionalOptions,
  CsvFile,
  Keyed,
  KeyedOptions,
  RetryOptions,
  Versioned,
  XlsxFile,
} from './types.ts';

type ListOperationName = Extract<keyof Operations, `${'list' | 'search'}${string}`>;
type ListItem<Name extends ListOperationName> = Operations[Name] extends (
  ...args: never
) => Promise<{ items: (infer Item)[] }>
  ? Item
  : never;

export interface WaitOptions<View> extends CallOptions {
  /** Called with the result of each poll, including the last. */
  onProgress?(view: View): void;
}

/** One method per API operation, named by its `operationId`, plus helpers for pagination and polling. */
export interface Client extends Operations {
  /** Iterates over every item of a list operation, fetching pages lazily. */
  all<Name extends ListOperationName>(
    name: Name,
    ...args: Parameters<Operations[Name]>
  ): AsyncGenerator<ListItem<Name>>;
  /** Polls until the notification is `SENT` or `FAILED`. There is no timeout other than `options.signal`. */
  waitForNotification(notificationId: string, options?: WaitOptions<Notification>): Promise<Notification>;
  /** Polls until the batch has no queued rows. */
  waitForBatch(batchId: string, options?: WaitOptions<Batch>): Promise<Batch>;
  /** Polls until the run is no longer `RUNNING`. */
  waitForJourneyRun(runId: string, options?: WaitOptions<JourneyRun>): Promise<JourneyRun>;
}

async function pollUntil<View>(
  fetchView: () => Promise<View>,
  isComplete: (view: View) => boolean,
  options: WaitOptions<View> = {},
): Promise<View> {
  for (let intervalMs = 50; ; intervalMs = Math.min(intervalMs * 1.5, 1_000)) {
    const view = await fetchView();
    options.onProgress?.(view);
    if (isComplete(view)) return view;
    await sleep(intervalMs, options.signal);
  }
}

export function createClient(clientOptions: ClientOptions): Client {
  if (!/^https?:\/\/[^@?#]+$/i.test(clientOptions.url) || !URL.canParse(clientOptions.url)) {
    throw new TypeError(
      'The Tidings URL must be an HTTP(S) URL such as https://tidings.example.com, with no credentials, query or fragment',
    );
  }

  async function callOperation(
    name: keyof Operations,
    input: OperationInput = {},
    options: KeyedOptions & ConditionalOptions = {},
  ): Promise<unknown> {
    return sendWithRetries(clientOptions, prepareRequest(clientOptions, OPERATIONS[name], input, options), options);
  }

  async function* iterateAll(
    name: ListOperationName,
    input: OperationInput = {},
    options?: CallOptions,
  ): AsyncGenerator<unknown> {
    for (let pageInput = input; ;) {
      const page = (await callOperation(name, pageInput, options)) as { items: unknown[]; nextCursor: string | null };
      yield* page.items;
      const cursor = page.nextCursor;
      if (cursor === null) return;
      pageInput =
        OPERATIONS[name].method === 'GET'
          ? { ...input, cursor }
          : { body: { ...(input.body as OperationInput), cursor } };
    }
  }

  const operationNames = Object.keys(OPERATIONS) as (keyof Operations)[];
  const operations = Object.fromEntries(
    operationNames.map((name) => [name, callOperation.bind(undefined, name)]),
  ) as unknown as Operations;
  return {
    ...operations,
    all: iterateAll as Client['all'],
    waitForNotification: (notificationId, options) =>
      pollUntil(
        () => operations.getNotification({ notificationId }, options),
        ({ status }) => status !== 'QUEUED',
        options,
      ),
    waitForJourneyRun: (runId, options) =>
      pollUntil(
        () => operations.getJourneyRun({ runId }, options),
        ({ status }) => status !== 'RUNNING',
        options,
      ),
    waitForBatch: (batchId, options) =>
      pollUntil(
        () => operations.getBatch({ batchId }, options),
        ({ queued }) => queued === 0,
        options,
      ),
  };
}
