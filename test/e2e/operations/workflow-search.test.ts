import { expect, inject, test } from 'vitest';
import { buildWorkflowId } from '../../../domain/notification/ids.ts';
import { PAYMENT_REQUEST } from '../../harness/api-client.ts';
import { connectSureNotify } from '../../harness/gateway.ts';
import { waitUntil } from '../../harness/wait-until.ts';
import { setUpSharedServer } from '../../support/shared-server.ts';
import { connectTemporal } from '../../support/temporal-client.ts';

const server = setUpSharedServer();

test("workflows are searchable by notification, template and tenant, and report each delivery's stage", async ({
  onTestFinished,
}) => {
  const { client, close } = await connectTemporal(inject('servers').temporalAddress);
  onTestFinished(close);
  const api = await server.api.createTenant();
  const gateway = await connectSureNotify(api);
  onTestFinished(gateway.close);
  gateway.setBehavior(({ channel }) => ({ receipts: channel === 'EMAIL' ? ['delivery'] : [] }));
  await api.requestOrThrow('PUT', '/templates/HELLO/SMS/*', { body: 'Hello' });
  const to = { phone: '0912345678', email: 'mei@example.com' };
  const ids = [
    await api.sendNotification({ ...PAYMENT_REQUEST, to }),
    await api.sendNotification({ templateCode: 'HELLO', to }),
  ];
  const [paymentWorkflowId = '', helloWorkflowId] = ids.map((id) => buildWorkflowId({ tenant: api.slug, id }));

  async function findWorkflowIds(query: string): Promise<string[]> {
    const workflowIds: string[] = [];
    for await (const { workflowId } of client.workflow.list({ query })) workflowIds.push(workflowId);
    return workflowIds;
  }
  await waitUntil(
    'both workflows to be listed',
    async () => (await findWorkflowIds(`Tenant = '${api.slug}'`)).length === 2,
  );
  expect(await findWorkflowIds(`NotificationId = '${ids[0]}'`)).toEqual([paymentWorkflowId]);
  expect(await findWorkflowIds(`TemplateCode = 'HELLO' AND Tenant = '${api.slug}'`)).toEqual([helloWorkflowId]);

  // The query behind "Current Details" in Temporal's UI.
  const queryMetadata = () => client.workflow.getHandle(paymentWorkflowId).query('__temporal_workflow_metadata');
  await expect.poll(queryMetadata, { timeout: 60_000 }).toMatchObject({
    currentDetails: '- EMAIL: awaiting-bounce (ACCEPTED)\n- SMS: awaiting-receipt (ACCEPTED)',
  });
});
