import { useQuery } from '@tanstack/preact-query';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TemplateText } from '../../client/index.ts';
import { api, isProblemWithStatus, refetchQueries, toPrecondition } from '../api.ts';
import { hasScope } from '../caller.ts';
import { CHANNELS, getDescriptor } from '../channels.ts';
import { useAsyncTask } from '../components/action-button.tsx';
import { CodeSelect, createSubmitHandler, Field } from '../components/fields.tsx';
import { Card, Heading } from '../components/layout.tsx';
import { ErrorAlert, QueryView } from '../components/query-view.tsx';
import { language, t, translateCode } from '../i18n/translate.ts';
import { getCredential } from '../session.ts';
import { TemplateHistory } from './template-history.tsx';
import { type EditableTemplate, PolicyEditor } from './template-policy.tsx';
import { TemplatePreview } from './template-preview.tsx';

interface VariantForm {
  subject: string;
  body: string;
  format: TemplateText['format'];
  enabled: boolean;
}

interface Draft {
  form: VariantForm;
  /** The entity tag of the variant when editing began. A refetch must not advance it. */
  etag: string | undefined;
}

const SOURCE_PRECEDENCE: TemplateText['source'][] = ['tenant', 'global', 'built-in'];

/** Unsaved edits keyed by variant, so that they survive switching channel, locale or page. */
const drafts = new Map<string, Draft>();
addEventListener('beforeunload', (event) => drafts.size > 0 && getCredential() && event.preventDefault());

const isSameForm = (left: VariantForm, right: VariantForm): boolean => JSON.stringify(left) === JSON.stringify(right);

/** A save replaces the whole variant, so it must include the fields that the form does not show. */
function getUneditedFields(variant: EditableTemplate['texts'][number]): Partial<TemplateText> {
  const {
    source: _source,
    channel: _channel,
    locale: _locale,
    enabled: _enabled,
    revision: _revision,
    etag: _etag,
    ...fields
  } = variant;
  return fields;
}

/** Returns an empty template on 404, because a template is created by saving its first variant. */
function fetchTemplateOrEmpty(code: string): Promise<EditableTemplate> {
  return api.getTemplate({ code }).catch((error) => {
    if (isProblemWithStatus(error, 404)) return { code, ownPolicy: {}, texts: [] };
    throw error;
  });
}

function VariantEditor({ template: { code, texts: variants } }: { template: EditableTemplate }): VNode {
  const firstChannelVariants = CHANNELS.map((channelName) =>
    variants.filter(({ channel }) => channel === channelName),
  ).find(({ length }) => length);
  const initialVariant = firstChannelVariants?.find(({ locale }) => locale === language) ?? firstChannelVariants?.[0];
  const [channel, setChannel] = useState(initialVariant?.channel ?? CHANNELS[0]);
  const [locale, setLocale] = useState(initialVariant?.locale ?? '*');
  const [, forceRender] = useState<object>();
  const task = useAsyncTask();

  const variantKey = { code, channel, locale };
  const draftKey = JSON.stringify(variantKey);
  const [variant] = SOURCE_PRECEDENCE.flatMap((source) =>
    variants.filter(
      (candidate) => candidate.source === source && candidate.channel === channel && candidate.locale === locale,
    ),
  );
  const savedForm: VariantForm = {
    subject: variant?.subject ?? '',
    body: variant?.body ?? '',
    format: variant?.format,
    enabled: variant?.enabled ?? true,
  };
  const currentForm = drafts.get(draftKey)?.form ?? savedForm;
  const isChanged = !isSameForm(currentForm, savedForm);
  if (!isChanged) drafts.delete(draftKey);
  const content = {
    ...(variant && getUneditedFields(variant)),
    subject: currentForm.subject || undefined,
    body: currentForm.body,
    format: currentForm.format,
  };
  const { etag: baseEtag } = drafts.get(draftKey) ?? { etag: variant?.etag };
  const hasConflict = baseEtag !== variant?.etag && !task.isBusy;
  function setDraft(form: VariantForm): void {
    drafts.set(draftKey, { form, etag: baseEtag });
    forceRender({});
  }
  async function saveVariant(expectedEtag: string | undefined): Promise<void> {
    try {
      const body = { ...content, enabled: currentForm.enabled };
      const { etag } = await api.saveTemplateText({ ...variantKey, body }, toPrecondition(expectedEtag));
      // Text typed during the request continues from the saved revision.
      const draft = drafts.get(draftKey);
      if (draft) draft.etag = etag;
    } catch (error) {
      if (isProblemWithStatus(error, 412)) await refetchQueries();
      throw error;
    }
    await refetchQueries();
  }
  function discardDraftAndReload(): Promise<void> {
    drafts.delete(draftKey);
    return refetchQueries();
  }
  const canSave = isChanged && locale !== '' && hasScope('manage');
  const revisionLabel = variant
    ? `${translateCode(variant.source)} · ${t('Revision')} ${variant.revision}`
    : t('No content yet');

  return (
    <div class="two-columns">
      <div class="stack">
        <Card title={t('Variant')}>
          <div class="row">
            <CodeSelect label="Channel" codes={CHANNELS} value={channel} onSelect={setChannel} />
            <Field label="Locale (* for any)">
              <input size={8} value={locale} onInput={(event) => setLocale(event.currentTarget.value.trim())} />
            </Field>
            {[...new Set(variants.map((candidate) => candidate.locale))].map((option) => (
              <button key={option} type="button" aria-pressed={option === locale} onClick={() => setLocale(option)}>
                {option}
              </button>
            ))}
          </div>
          <form class="stack" onSubmit={createSubmitHandler(() => canSave && task.run(() => saveVariant(baseEtag)))}>
            {getDescriptor(channel).content.subject !== 'none' && (
              <Field label="Subject">
                <input
                  value={currentForm.subject}
                  onInput={(event) => setDraft({ ...currentForm, subject: event.currentTarget.value })}
                />
              </Field>
            )}
            <Field label="Body">
              <textarea
                rows={10}
                value={currentForm.body}
                onInput={(event) => setDraft({ ...currentForm, body: event.currentTarget.value })}
              />
            </Field>
            {getDescriptor(channel).content.body === 'html' && (
              <label>
                <input
                  type="checkbox"
                  checked={currentForm.format === 'markdown'}
                  onChange={({ currentTarget }) =>
                    setDraft({ ...currentForm, format: currentTarget.checked ? 'markdown' : undefined })
                  }
                />{' '}
                {t('Use Markdown')}
              </label>
            )}
            <label>
              <input
                type="checkbox"
                checked={currentForm.enabled}
                onChange={() => setDraft({ ...currentForm, enabled: !currentForm.enabled })}
              />{' '}
              {t('Send on this channel')}
            </label>
            <ErrorAlert error={task.error} />
            {hasConflict && (
              <div class="stack">
                <strong>{t('Saved by someone else while you were editing:')}</strong>
                <pre>
                  {variant ? [variant.subject, variant.body].filter(Boolean).join('\n\n') : t('No content yet')}
                </pre>
                {canSave && (
                  <button type="button" onClick={() => task.run(() => saveVariant(variant?.etag))}>
                    {t('Overwrite with my version')}
                  </button>
                )}
              </div>
            )}
            <div class="row justify-between">
              <output class="muted">{isChanged ? t('Not saved') : revisionLabel}</output>
              <div class="row">
                {isChanged && (
                  <button type="button" onClick={() => setDraft(savedForm)}>
                    {t('Undo changes')}
                  </button>
                )}
                {hasScope('manage') && (
                  <button type="submit" class="primary" aria-disabled={!canSave || task.isBusy}>
                    {t('Save')}
                  </button>
                )}
              </div>
            </div>
          </form>
        </Card>
        {locale && (
          <TemplateHistory
            key={`${draftKey} ${variant?.revision}`}
            variantKey={variantKey}
            etag={variant?.etag}
            onRolledBack={discardDraftAndReload}
          />
        )}
      </div>
      <TemplatePreview code={code} locale={locale} channel={channel} draft={currentForm.body ? content : undefined} />
    </div>
  );
}

export function TemplatePage({ id: code }: { id: string }): VNode {
  const templateQuery = useQuery({ queryKey: ['template', code], queryFn: () => fetchTemplateOrEmpty(code) });
  return (
    <>
      <Heading title={code}>{templateQuery.data && <PolicyEditor template={templateQuery.data} />}</Heading>
      <QueryView query={templateQuery}>{(template) => <VariantEditor template={template} />}</QueryView>
    </>
  );
}
