import { useQuery } from '@tanstack/preact-query';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Operations, Provider, Versioned } from '../../client/index.ts';
import { ADDRESS_FIELDS, type AddressField, isDeviceField } from '../../domain/channels/address-fields.ts';
import { api, isProblemWithStatus, refetchQueries, toPrecondition } from '../api.ts';
import { getDescriptor } from '../channels.ts';
import { ConfirmButton } from '../components/action-button.tsx';
import { Badge } from '../components/badge.tsx';
import { CodeSelect, Field, type FormValues, parseJsonObject, TextField } from '../components/fields.tsx';
import { Card, DescriptionList, Heading } from '../components/layout.tsx';
import { HEALTH_COLUMNS } from '../components/provider-health.tsx';
import { QueryView } from '../components/query-view.tsx';
import { Table } from '../components/table.tsx';
import { t } from '../i18n/translate.ts';

type ProviderSettings = Parameters<Operations['saveProvider']>[0]['body'];
type TestResult = Awaited<ReturnType<Operations['testProvider']>>;

const EXAMPLE_SETTINGS = { type: 'surenotify', channels: ['SMS', 'EMAIL'], config: { apiKey: '', fromAddress: '' } };

function SettingsField({ settings }: { settings: object }): VNode {
  return (
    <Field label="Settings (JSON)">
      <textarea name="settings" rows={14} spellcheck={false} defaultValue={JSON.stringify(settings, null, 2)} />
    </Field>
  );
}

function TestMessageButton({ provider: { name, channels } }: { provider: Provider }): VNode {
  const sendsEmail = channels.some((channel) => getDescriptor(channel).addressField === 'email');
  const [addressField, setAddressField] = useState<AddressField>(sendsEmail ? 'email' : 'phone');
  const [result, setResult] = useState<TestResult>();
  async function sendTestMessage({ kind = '', address }: FormValues): Promise<void> {
    setResult(undefined);
    const to = {
      [kind]: isDeviceField(kind) ? [kind === 'webPushSubscriptions' ? JSON.parse(address ?? '') : address] : address,
    };
    setResult(await api.testProvider({ name, body: { to } }));
    void refetchQueries();
  }
  return (
    <ConfirmButton
      label="Test"
      requiredScope="manage"
      confirmationText={t('This sends one real message through {name}.', { name })}
      run={sendTestMessage}
      keepOpen
    >
      <CodeSelect label="Type" codes={ADDRESS_FIELDS} value={addressField} onSelect={setAddressField} />
      <input type="hidden" name="kind" value={addressField} />
      <TextField label="Address" name="address" required />
      <output>
        {result && <Badge code={result.outcome} />} {result?.reason ?? result?.messageId}
      </output>
    </ConfirmButton>
  );
}

/** Reads each provider separately, because the list has no entity tags. Omits one that is deleted in between. */
async function fetchProviders(): Promise<Versioned<Provider>[]> {
  const { items } = await api.listProviders();
  const providers = await Promise.all(
    items.map(({ name }) =>
      api.getProvider({ name }).catch((error) => (isProblemWithStatus(error, 404) ? undefined : Promise.reject(error))),
    ),
  );
  return providers.filter((provider) => provider !== undefined);
}

export function ProvidersPage(): VNode {
  // Structural sharing would copy the providers without `etag`, which is not enumerable.
  const providersQuery = useQuery({ queryKey: ['providers'], queryFn: fetchProviders, structuralSharing: false });
  const saveProvider = (name: string, { settings = '' }: FormValues, etag?: string): Promise<void> =>
    api
      .saveProvider({ name, body: parseJsonObject(settings) as ProviderSettings }, toPrecondition(etag))
      .then(refetchQueries);
  function addProvider(fields: FormValues): Promise<void> {
    return saveProvider(fields.name ?? '', fields).catch((error) => {
      throw isProblemWithStatus(error, 412) ? new Error(t('A provider with this name already exists.')) : error;
    });
  }
  function renderActions(provider: Versioned<Provider>): VNode {
    const { providerId, name, webhookUrl, health, warnings, etag, ...settings } = provider;
    return (
      <div class="row" key={providerId}>
        <ConfirmButton
          label="Edit"
          requiredScope="manage"
          confirmationText={t('Secrets are hidden and preserved. If you change "config", enter them again.')}
          run={(fields) => saveProvider(name, fields, etag)}
        >
          <DescriptionList
            items={[
              ['Provider', name],
              ['Webhook URL', webhookUrl],
            ]}
          />
          <SettingsField settings={settings} />
        </ConfirmButton>
        <TestMessageButton provider={provider} />
        <ConfirmButton
          label="Delete"
          requiredScope="manage"
          confirmationText={t('No more messages will be sent through {name}.', { name })}
          run={() => api.deleteProvider({ name }, toPrecondition(etag)).then(refetchQueries)}
        />
      </div>
    );
  }
  return (
    <>
      <Heading title={t('Providers')}>
        <ConfirmButton label="Add provider" requiredScope="manage" run={addProvider}>
          <TextField label="Name" name="name" required />
          <SettingsField settings={EXAMPLE_SETTINGS} />
        </ConfirmButton>
      </Heading>
      <Card>
        <QueryView query={providersQuery}>
          {(providers) => (
            <Table
              rows={providers}
              emptyText="No providers are configured."
              columns={[...HEALTH_COLUMNS.toSpliced(1, 0, ['Type', ({ type }) => type]), ['Actions', renderActions]]}
            />
          )}
        </QueryView>
      </Card>
    </>
  );
}
