import { z } from 'zod';

function hasNoCredentials(url: string): boolean {
  const { username, password } = new URL(url);
  return username === '' && password === '';
}

/** Rejects embedded credentials, because the API returns URLs, unlike secrets. */
export const httpUrlSchema = z
  .url({ protocol: /^https?$/, error: 'must be an http or https URL', abort: true })
  .max(2000)
  .refine(hasNoCredentials, 'must not contain a user name or password');

/** A URL that paths are appended to. */
export const baseUrlSchema = httpUrlSchema
  .refine((url) => !/[?#]/.test(url), 'must have no query or fragment')
  .overwrite((url) => url.replace(/\/+$/, ''));

/** A credential that is sent in an HTTP header. */
export const headerValueSchema = z
  .string()
  .max(4096)
  .regex(/^[!-~]([ -~]*[!-~])?$/, 'must be printable ASCII, with no space at either end');

/** A secret that the tenant chooses, and that a gateway returns in a URL or as its password. */
export const urlSecretSchema = z.string().regex(/^[\w-]{24,64}$/, 'must be 24 to 64 letters, digits, - or _');

export const emailAddressSchema = z.email({ pattern: z.regexes.html5Email }).max(254);

export const displayNameSchema = z
  .string()
  .min(1)
  .max(100)
  .regex(/^\P{Cc}*$/u, 'must be one line of text');

export const fromNameSchema = displayNameSchema
  .optional()
  .describe("The display name of the sender. Default: the tenant's brand");

/** A string for which `isValid`, such as a PEM parser, returns true without throwing. */
export function createParsableStringSchema(isValid: (text: string) => boolean, errorMessage: string): z.ZodString {
  return z.string().refine((text) => {
    try {
      return isValid(text);
    } catch {
      return false;
    }
  }, errorMessage);
}
