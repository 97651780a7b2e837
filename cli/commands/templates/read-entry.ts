import { dirname, sep } from 'node:path';
import { Problem } from '../../../domain/errors.ts';
import { findFieldPosition, POLICY_FILE, parseTemplateFile } from '../../../domain/templates/template-file.ts';
import { templatePolicySchema } from '../../../domain/templates/template-policy.ts';
import { validateTemplateContent } from '../../../domain/templates/template-validation.ts';
import { parseOrThrow, templateCodeSchema } from '../../../domain/validation.ts';
import { decodeText } from '../../../services/files/decode-text.ts';
import { parseJsonFile } from '../../../services/files/json-file.ts';
import type { TemplateDirectoryFile } from './directory.ts';
import type { TemplateEntry } from './entries.ts';

/** Runs `callback` and prepends `prefix` to the message of any `Problem` that it throws. */
function withErrorPrefix<Result>(prefix: string, callback: () => Result): Result {
  try {
    return callback();
  } catch (error) {
    throw error instanceof Problem ? new Error(prefix + error.message) : error;
  }
}

function decodeFile({ path, bytes }: TemplateDirectoryFile): string {
  return withErrorPrefix(`${path}: `, () => decodeText(bytes));
}

function parsePolicyJson(path: string, text: string): unknown {
  try {
    return parseJsonFile(text);
  } catch (error) {
    const [issue] = (error as Problem).issues;
    const location = issue?.position ? `:${issue.position.line}:${issue.position.column}` : '';
    throw new Error(`${path}${location}: ${issue?.message}`);
  }
}

/** Parses a file. Errors include its path and, when known, the line and column. */
export function readEntry(file: TemplateDirectoryFile): TemplateEntry {
  const { code, name, path } = file;
  const content = decodeFile(file);
  if (name.toLowerCase() !== POLICY_FILE)
    return { code, text: withErrorPrefix(dirname(path) + sep, () => parseTemplateFile(name, content)) };
  return {
    code,
    policy: withErrorPrefix(`${path}: `, () =>
      parseOrThrow(templatePolicySchema, parsePolicyJson(path, content), 'policy'),
    ),
  };
}

/** Applies the API's validation locally, so that a push saves nothing unless every file is valid. */
export function validateEntry(file: TemplateDirectoryFile, entry: TemplateEntry): void {
  withErrorPrefix(`${file.path}: `, () => parseOrThrow(templateCodeSchema, entry.code, 'directory name'));
  if (!('text' in entry)) return;
  try {
    validateTemplateContent(entry.code, entry.text);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    const [issue] = error.issues;
    if (!issue?.position || !['subject', 'body'].includes(issue.path))
      throw new Error(`${file.path}: ${error.message}`);
    const start = findFieldPosition(decodeFile(file), issue.path === 'subject' ? 'subject' : 'body');
    const { line, column } = issue.position;
    throw new Error(`${file.path}:${start.line + line}:${start.column + column}: ${issue.message}`);
  }
}
