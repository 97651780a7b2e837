import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { POLICY_FILE } from '../../../domain/templates/template-file.ts';
import { ignoreErrorCodes } from '../../dev/embedded/files.ts';

export interface TemplateDirectoryFile {
  code: string;
  name: string;
  path: string;
  bytes: Buffer;
}

export interface TemplateDirectory {
  files: TemplateDirectoryFile[];
  /** Likely template files that are not loaded, such as `SMS.en.liquid.txt` or one outside a template's directory. */
  misnamedPaths: string[];
}

export async function listFileNames(directory: string): Promise<string[]> {
  const names = (await readdir(directory).catch(ignoreErrorCodes('ENOENT'))) ?? [];
  // Skip hidden, autosave and backup files.
  return names.filter((name) => !/^[.#]|~$/.test(name)).sort();
}

/** Reads one subdirectory per template, with its variants and policy. Other files are ignored. */
export async function readTemplateDirectory(directory: string): Promise<TemplateDirectory> {
  const result: TemplateDirectory = { files: [], misnamedPaths: [] };
  for (const code of await listFileNames(directory)) {
    const isDirectory = (await stat(join(directory, code))).isDirectory();
    if (!isDirectory && /\.liquid$/i.test(code)) result.misnamedPaths.push(join(directory, code));
    for (const name of isDirectory ? await listFileNames(join(directory, code)) : []) {
      const path = join(directory, code, name);
      if (name.toLowerCase() === POLICY_FILE || /\.liquid$/i.test(name))
        result.files.push({ code, name, path, bytes: await readFile(path) });
      else if (/\.(liquid|json)\.txt$/i.test(name)) result.misnamedPaths.push(path);
    }
  }
  return result;
}
