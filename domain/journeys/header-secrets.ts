import { InvalidRequestError } from '../errors.ts';
import type { FetchStep, JourneyDefinition } from './definition.ts';
import { getFetchOrigin } from './fetch-url.ts';
import { compileProgram, type Program } from './program.ts';

const MASK = '********';

function mapHeaderValues(
  definition: JourneyDefinition,
  getValue: (step: FetchStep, name: string, value: string, path: string) => string,
): JourneyDefinition {
  const copy = structuredClone(definition);
  for (const { step, path } of compileProgram(copy).steps) {
    if (step.type !== 'fetch' || !step.headers) continue;
    for (const [name, value] of Object.entries(step.headers))
      step.headers[name] = getValue(step, name, value, `${path}.headers.${name}`);
  }
  return copy;
}

export function maskHeaderValues(definition: JourneyDefinition): JourneyDefinition {
  return mapHeaderValues(definition, () => MASK);
}

/** Replaces each mask with the value in `current`, but only for the same origin: a new URL could exfiltrate it. */
export function restoreHeaderValues(definition: JourneyDefinition, current: Program | undefined): JourneyDefinition {
  return mapHeaderValues(definition, ({ id, url }, name, value, path) => {
    if (value !== MASK) return value;
    const step = current?.steps.find((candidate) => candidate.step.id === id)?.step;
    const headers = (step?.type === 'fetch' && getFetchOrigin(step.url) === getFetchOrigin(url) && step.headers) || {};
    if (Object.hasOwn(headers, name)) return headers[name] as string;
    const message = 'is masked, and the saved journey has no value for this step id, origin and header';
    throw new InvalidRequestError([{ path, code: 'required', message }]);
  });
}
