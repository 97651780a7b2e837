import type { VNode } from 'preact';
import type { Template } from '../../client/index.ts';
import { api, refetchQueries, toPrecondition } from '../api.ts';
import { ConfirmButton } from '../components/action-button.tsx';
import { Field, type FormValues, TextField } from '../components/fields.tsx';
import { type TranslationKey, t, translateCode } from '../i18n/translate.ts';

/** A template that does not exist yet has no `policyEtag`. */
export type EditableTemplate = Omit<Template, 'policyEtag'> & { policyEtag?: string };

type TemplatePolicy = Template['ownPolicy'];

const BOOLEAN_OPTIONS = ['true', 'false'];

/** Converts the form's strings without validating them. The API reports invalid values. */
function toTemplatePolicy({
  mandatory,
  sensitive,
  window,
  key,
  limit,
  per,
  ...stringFields
}: FormValues): TemplatePolicy {
  return {
    ...stringFields,
    mandatory: mandatory && mandatory === 'true',
    sensitive: sensitive && sensitive === 'true',
    digest: (window ?? key) && { window, key },
    throttle: (limit ?? per) && { limit: Number(limit), per },
  } as TemplatePolicy;
}

export function PolicyEditor({ template: { code, ownPolicy, policyEtag } }: { template: EditableTemplate }): VNode {
  const renderSelect = (label: TranslationKey, name: keyof TemplatePolicy, codes: string[]): VNode => (
    <Field label={label}>
      <select name={name}>
        {['', ...codes].map((optionCode) => (
          <option key={optionCode} value={optionCode} selected={optionCode === String(ownPolicy[name] ?? '')}>
            {optionCode ? translateCode(optionCode) : t('Default')}
          </option>
        ))}
      </select>
    </Field>
  );
  return (
    <ConfirmButton
      label="Edit policy"
      requiredScope="manage"
      run={(fields) =>
        api
          .saveTemplatePolicy({ code, body: toTemplatePolicy(fields) }, toPrecondition(policyEtag))
          .then(refetchQueries)
      }
    >
      <div class="two-columns">
        <TextField label="Category" name="category" value={ownPolicy.category} />
        <TextField label="Expires after" name="expiresAfter" value={ownPolicy.expiresAfter} />
        {renderSelect('Priority', 'priority', ['critical', 'normal', 'bulk'])}
        {renderSelect('Mode', 'mode', ['all', 'strict', 'first'])}
        {renderSelect('Execution', 'execution', ['individual', 'grouped'])}
        {renderSelect('Mandatory (ignores opt-outs)', 'mandatory', BOOLEAN_OPTIONS)}
        {renderSelect('Sensitive (contains a secret)', 'sensitive', BOOLEAN_OPTIONS)}
        <TextField label="Digest: window" name="window" value={ownPolicy.digest?.window} />
        <TextField label="Digest: group by variable" name="key" value={ownPolicy.digest?.key} />
        <TextField label="Throttle: limit" name="limit" value={ownPolicy.throttle?.limit} />
        <TextField label="Throttle: period" name="per" value={ownPolicy.throttle?.per} />
      </div>
      <p class="muted">{t('Enter durations as 10m, 24h or 7d. An empty field uses the default.')}</p>
    </ConfirmButton>
  );
}
