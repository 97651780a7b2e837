// Generates the traffic mix. Each notification has a unique phone number or digest item name, which identifies its
// gateway calls.
import { setTimeout } from 'node:timers/promises';
import { computeRunId } from '../../domain/journeys/ids.ts';
import { computeBatchRowId } from '../../domain/notification/batch-row-ids.ts';
import { computeNotificationId } from '../../domain/notification/ids.ts';
import { computeBatchId } from '../../services/batches/accept-batch.ts';
import { type ApiClient, PAYMENT_REQUEST } from '../../test/harness/api-client.ts';
import { buildPaymentsCsv, SMS_PAYMENT_BATCH_QUERY, startBatch } from '../../test/harness/batches.ts';
import { buildPhoneNumber } from '../../test/harness/load.ts';
import { waitUntil } from '../../test/harness/wait-until.ts';
import { type Broker, buildPaymentEvent } from '../harness/kafka.ts';
import { buildArray, getTimestampMs } from '../harness/timing.ts';
import { CONTINUE_EVENT, EXIT_EVENT, JOURNEY_CODE, JOURNEY_DURATION_MS } from './journey.ts';
import { getSeededRandom, pickWeighted } from './random.ts';
import type { AcceptedNotification, AcceptedRun } from './record.ts';

const ACCEPT_TIMEOUT_MS = 180_000;
/** Indexes of the rows of a batch, or of the members of a digest. */
const GROUP_INDEXES = [0, 1, 2];
/** Exceeds the duration of a fault, so that some notifications become due during one. */
const MAX_SCHEDULE_DELAY_MS = 8_000;
/** Members are submitted over twice this duration, so that some fall outside the first window. */
const DIGEST_WINDOW_MS = 600;
/** The phone numbers of large batches start here, above those of the traffic mix. */
const FIRST_BULK_PHONE_INDEX = 5_000_000;

/** Takes the phone number from the event payload. */
export const PAYMENT_ROUTE = { recipient: { phone: 'payload.phone' }, preferredChannels: ['SMS'] };

export interface IntakeClients {
  api: ApiClient;
  broker: Broker | undefined;
  /** Collects the journey runs, whose notifications are known only once they have ended. */
  acceptedRuns: AcceptedRun[];
}

interface Submission extends IntakeClients {
  key: string;
  /** Returns a phone number that no other submission uses. */
  getPhone(memberIndex: number): string;
  getRandom(memberIndex: number): number;
}

/** Resolves once Tidings or the broker has acknowledged every returned notification. */
type Submitter = (submission: Submission) => Promise<AcceptedNotification[]>;

export async function saveDigestTemplate(api: ApiClient): Promise<void> {
  await api.requestOrThrow('PUT', '/templates/DIGEST/SMS/*', {
    body: '{% for item in items %}<{{ item.name }}>{% endfor %}',
  });
  await api.requestOrThrow('PUT', '/templates/DIGEST', { digest: { window: `${DIGEST_WINDOW_MS}ms` } });
}

export function parseDigestItems(content: string): string[] {
  return Array.from(content.matchAll(/<(.+?)>/g), ([, name = '']) => name);
}

/** Retries `request` until it succeeds, as a client does after an error or a lost response. */
function retryUntilAccepted(key: string, request: () => Promise<unknown>): Promise<unknown> {
  return waitUntil(`${key} to be accepted`, () => request().then(() => true), ACCEPT_TIMEOUT_MS);
}

async function postNotification(
  api: ApiClient,
  key: string,
  address: string,
  overrides = {},
): Promise<AcceptedNotification> {
  const request = { ...PAYMENT_REQUEST, preferredChannels: ['SMS'], to: { phone: address }, ...overrides };
  await retryUntilAccepted(key, () => api.sendNotification(request, { 'x-idempotency-key': key }));
  return { id: computeNotificationId(key), address };
}

const submitByRest: Submitter = async ({ api, key, getPhone }) => [await postNotification(api, key, getPhone(0))];

const submitCritical: Submitter = async ({ api, key, getPhone }) => [
  await postNotification(api, key, getPhone(0), { priority: 'critical' }),
];

const submitToStoredRecipient: Submitter = async ({ api, key, getPhone }) => {
  await retryUntilAccepted(key, () => api.requestOrThrow('PUT', `/recipients/${key}`, { phone: getPhone(0) }));
  return [await postNotification(api, key, getPhone(0), { to: undefined, partyId: key })];
};

const submitByKafka: Submitter = async (submission) => {
  const { broker, key, getPhone } = submission;
  if (!broker) return submitByRest(submission);
  await retryUntilAccepted(key, () => broker.publish([buildPaymentEvent(key, { phone: getPhone(0) })]));
  return [{ id: computeNotificationId(key), address: getPhone(0) }];
};

const submitScheduled: Submitter = async ({ api, key, getPhone, getRandom }) => {
  const sendAt = new Date(Date.now() + MAX_SCHEDULE_DELAY_MS * getRandom(0));
  return [{ ...(await postNotification(api, key, getPhone(0), { sendAt })), notBefore: sendAt.getTime() }];
};

const submitDigestMembers: Submitter = ({ api, key, getPhone, getRandom }) =>
  Promise.all(
    GROUP_INDEXES.map(async (memberIndex) => {
      const item = `${key}-${memberIndex}`;
      await setTimeout(2 * DIGEST_WINDOW_MS * getRandom(memberIndex));
      const overrides = { templateCode: 'DIGEST', variables: { name: item } };
      return { ...(await postNotification(api, item, getPhone(0), overrides)), item };
    }),
  );

/** Uploads one row for each phone number. Without `execution`, a batch is grouped. */
async function uploadRows(
  api: ApiClient,
  key: string,
  phones: string[],
  execution?: 'individual',
): Promise<AcceptedNotification[]> {
  const query = execution ? `${SMS_PAYMENT_BATCH_QUERY}&execution=${execution}` : SMS_PAYMENT_BATCH_QUERY;
  const csv = buildPaymentsCsv(phones);
  await retryUntilAccepted(key, () => startBatch(api, query, csv, { 'x-idempotency-key': key }));
  // The first row is on line 2 of the file.
  return phones.map((address, rowIndex) => ({ id: computeBatchRowId(computeBatchId(key), rowIndex + 2), address }));
}

const submitBatch: Submitter = ({ api, key, getPhone }) => uploadRows(api, key, GROUP_INDEXES.map(getPhone));

const submitIndividualBatch: Submitter = ({ api, key, getPhone }) =>
  uploadRows(api, key, GROUP_INDEXES.map(getPhone), 'individual');

/** Starts a run with two concurrent requests, and posts `eventName` at a random time during the run. */
function createRunSubmitter(eventName?: string): Submitter {
  return async ({ api, acceptedRuns, key, getPhone, getRandom }) => {
    const postUntilAccepted = (path: string, body: object, idempotencyKey: string): Promise<unknown> =>
      retryUntilAccepted(idempotencyKey, () =>
        api.requestOrThrow('POST', path, body, { 'x-channel': 'WEB', 'x-idempotency-key': idempotencyKey }),
      );
    const run: AcceptedRun = { id: computeRunId(key), key, address: getPhone(0) };
    const request = { to: { phone: run.address }, variables: { key }, correlationKey: key };
    await Promise.all(buildArray(2, () => postUntilAccepted(`/journeys/${JOURNEY_CODE}/runs`, request, key)));
    acceptedRuns.push(run);
    if (!eventName) return [];
    await setTimeout(JOURNEY_DURATION_MS * getRandom(0));
    await postUntilAccepted('/journey-events', { name: eventName, correlationKey: key }, `${key}-event`);
    if (eventName === EXIT_EVENT) run.exitAcceptedAt = getTimestampMs();
    return [];
  };
}

function submitTwice(submit: Submitter): Submitter {
  return async (submission) => (await Promise.all([submit(submission), submit(submission)]))[0];
}

const TRAFFIC_MIX: { probability: number; submit: Submitter }[] = [
  { probability: 0.17, submit: submitByRest },
  { probability: 0.05, submit: submitTwice(submitByRest) },
  { probability: 0.1, submit: submitCritical },
  { probability: 0.1, submit: submitToStoredRecipient },
  { probability: 0.23, submit: submitByKafka },
  { probability: 0.05, submit: submitTwice(submitByKafka) },
  { probability: 0.08, submit: submitScheduled },
  { probability: 0.05, submit: submitDigestMembers },
  { probability: 0.02, submit: createRunSubmitter() },
  { probability: 0.04, submit: createRunSubmitter(CONTINUE_EVENT) },
  { probability: 0.06, submit: createRunSubmitter(EXIT_EVENT) },
  { probability: 0.03, submit: submitIndividualBatch },
  { probability: 0.02, submit: submitTwice(submitBatch) },
];

/** Uploads a grouped batch. `firstRowIndex` is the number of rows in the earlier ones. */
export function submitLargeBatch(
  { api }: IntakeClients,
  seed: number,
  firstRowIndex: number,
  rowCount: number,
): Promise<AcceptedNotification[]> {
  const phones = buildArray(rowCount, (index) => buildPhoneNumber(FIRST_BULK_PHONE_INDEX + firstRowIndex + index));
  return uploadRows(api, `chaos-${seed}-bulk-${firstRowIndex}`, phones);
}

/** Submits one notification, one small batch, one journey run or the members of one digest. */
export function submitTraffic(clients: IntakeClients, seed: number, index: number): Promise<AcceptedNotification[]> {
  return pickWeighted(TRAFFIC_MIX, getSeededRandom(seed, 'submissionKind', index)).submit({
    ...clients,
    key: `chaos-${seed}-${index}`,
    getPhone: (memberIndex) => buildPhoneNumber(index * GROUP_INDEXES.length + memberIndex),
    getRandom: (memberIndex) => getSeededRandom(seed, 'submissionDelay', index, memberIndex),
  });
}
