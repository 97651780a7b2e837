import { expect, inject, test } from 'vitest';
import type { Scope } from '../../domain/tenants/tenant.ts';
import type { Simulator } from '../../simulators/controls.ts';
import type { SureNotifySimulator } from '../../simulators/surenotify.ts';
import {
  type ApiClient,
  type ApiResponse,
  createApiClient,
  type Json,
  PAYMENT_REQUEST,
} from '../harness/api-client.ts';
import { waitUntil } from '../harness/wait-until.ts';
import { startConfiguredSureNotify } from '../simulators/surenotify.ts';

export const PHONE = '+886912345678';
export const EMAIL_ADDRESS = 'mei@example.com';
export const LINE_USER_ID = `U${'4a'.repeat(16)}`;
export const buildPushToken = (device: string) => `${device}:APA91b-0123456789abcdefghijklmnopqrstuv`;

export const SMS_REQUEST = { ...PAYMENT_REQUEST, preferredChannels: ['SMS'], to: { phone: PHONE } };
export const EMAIL_REQUEST = { ...PAYMENT_REQUEST, preferredChannels: ['EMAIL'], to: { email: EMAIL_ADDRESS } };
export const EMAIL_AND_SMS_REQUEST = { ...PAYMENT_REQUEST, to: { phone: PHONE, email: EMAIL_ADDRESS } };
/** Uses a built-in template with LINE, push, email and SMS content. Its default priority is `critical`. */
export const ALERT_REQUEST = {
  templateCode: 'AUTH_APPROVED',
  variables: { cardLast4: '4242', merchant: 'Corner Shop', amount: 15000, currency: 'TWD' },
  to: { lineUserId: LINE_USER_ID, pushTokens: [buildPushToken('phone')], email: EMAIL_ADDRESS, phone: PHONE },
};

export const buildSmsRequest = (recipientIndex: number) => ({
  ...SMS_REQUEST,
  to: { phone: `+886912${String(recipientIndex).padStart(6, '0')}` },
});
export const getIsoTimeFromNow = (offsetMs: number) => new Date(Date.now() + offsetMs).toISOString();
export const HOUR_MS = 3_600_000;

/** Provider settings with a retry delay longer than any test, so a second attempt cannot come from the retry timer. */
export const NO_EARLY_RETRY = { retry: { initialInterval: '1h' } };
export const NO_RECEIPTS = { receiptTimeout: '0s' };

type ConnectedSimulator<Gateway> = Gateway & { settings: Json; webhookUrl: string };

interface TenantFixtures {
  /** A client for a tenant that is created for this test. */
  api: ApiClient & { slug: string };
  /** Saves a simulator as provider `name`, and closes it after the test. */
  addProvider<Gateway extends Simulator<Json> & { config: object }>(
    simulatorPromise: Promise<Gateway>,
    settings: { type: string; channels: string[]; [setting: string]: unknown },
    name?: string,
  ): Promise<ConnectedSimulator<Gateway>>;
  addSureNotifyProvider(settings?: object, name?: string): Promise<ConnectedSimulator<SureNotifySimulator>>;
  /** Returns a client for the same tenant, with a new API key that has only `scopes`. */
  createScopedClient(...scopes: Scope[]): Promise<ApiClient>;
}

/** Extends `test` with a tenant per test, and with provider fixtures that use a 50 ms retry interval. */
export function createTenantTest(server: { api: ApiClient }) {
  return test.extend<TenantFixtures>({
    async api({ task: _task }, use) {
      const api = await server.api.createTenant();
      for (const { templateCode } of inject('isGrouped') ? [PAYMENT_REQUEST, ALERT_REQUEST] : [])
        await api.requestOrThrow('PUT', `/templates/${templateCode}`, { execution: 'grouped' });
      await use(api);
    },
    async addProvider({ api }, use) {
      const simulators: Simulator[] = [];
      await use(async (simulatorPromise, overrides, name = overrides.type) => {
        const simulator = await simulatorPromise;
        simulators.push(simulator);
        const config = { ...simulator.config, ...(overrides.config as object) };
        const settings = { retry: { initialInterval: '50ms' }, ...overrides, config };
        const { webhookUrl } = await api.requestOrThrow('PUT', `/providers/${name}`, settings);
        simulator.setWebhookUrl(webhookUrl);
        return { ...simulator, settings, webhookUrl };
      });
      await Promise.all(simulators.map((simulator) => simulator.close()));
    },
    addSureNotifyProvider: ({ addProvider }, use) =>
      use((settings, name = 'main') =>
        addProvider(
          startConfiguredSureNotify(),
          { type: 'surenotify', channels: ['EMAIL', 'SMS'], bounceGrace: '0s', ...settings },
          name,
        ),
      ),
    createScopedClient: ({ api }, use) =>
      use(async (...scopes) =>
        createApiClient(
          api.url,
          (await server.api.requestOrThrow('POST', `/tenants/${api.slug}/api-keys`, { name: 'scoped', scopes })).apiKey,
        ),
      ),
  });
}

export const waitForGatewayCall = (gateway: Pick<Simulator, 'calls'>, callNumber = 1) =>
  waitUntil(`gateway call ${callNumber}`, () => gateway.calls[callNumber - 1]);

export const sendAndWaitForResult = async (api: ApiClient, request: unknown) =>
  api.waitForFinalStatus(await api.sendNotification(request));

/** Maps each channel to its delivery status, such as `{ EMAIL: 'RELAYED', SMS: 'DELIVERED' }`. */
export const getDeliveryStatuses = (notification: Json) =>
  Object.fromEntries(notification.deliveries.map(({ channel, status }: Json) => [channel, status]));

export const waitForDeliveryStatus = (api: ApiClient, id: string, channel: string, status: string) =>
  api.waitForNotification(id, (notification) => getDeliveryStatuses(notification)[channel] === status);

export const listEvents = (api: ApiClient, id: string) => api.listItems(`/events?notificationId=${id}`);

export const getTimeline = (api: ApiClient, id: string) => api.listItems(`/notifications/${id}/timeline`);

export const listAttempts = async (api: ApiClient, id: string) =>
  (await getTimeline(api, id)).filter(({ type }) => type === 'attempt');

/** Saves the same template content for each of `channels`, with the wildcard locale. */
export async function saveTemplateContent(
  api: ApiClient,
  code: string,
  channels: string[],
  body: string,
  subject = 'Notice',
) {
  for (const channel of channels) {
    const hasSubject = channel === 'EMAIL' || channel === 'PUSH';
    await api.requestOrThrow('PUT', `/templates/${code}/${channel}/*`, {
      body,
      subject: hasSubject ? subject : undefined,
    });
  }
}

export function expectProblem(
  response: ApiResponse,
  status: number,
  code: string,
  expectedDetail: RegExp | string = /./,
): void {
  expect(response.body).toEqual({
    type: `urn:tidings:problem:${code}`,
    title: expect.any(String),
    status,
    code,
    detail:
      typeof expectedDetail === 'string'
        ? expect.stringContaining(expectedDetail)
        : expect.stringMatching(expectedDetail),
  });
  expect(response.status).toBe(status);
  expect(response.headers['content-type']).toMatch(/^application\/problem\+json/);
}
