import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Client } from '../../../client/index.ts';
import { Problem } from '../../../domain/errors.ts';
import { decodeText } from '../../../services/files/decode-text.ts';
import { parseJsonFile } from '../../../services/files/json-file.ts';
import { listFileNames } from '../templates/directory.ts';
import { createPullPlan, createPushPlan, type SyncTarget, toBaseline } from './baseline.ts';
import type { DocumentKind } from './document-kinds.ts';
import type { SyncChange, SyncPlan } from './plan.ts';

const EXTENSION = '.json';

interface SyncedDocument {
  name: string;
  path: string;
  /** Canonical, with secrets masked. */
  text: string;
}

interface LocalDocument extends SyncedDocument {
  /** As written in the file. */
  document?: unknown;
  /** The server never returns a secret, so the file cannot be compared with it. */
  hasSecret?: boolean;
}

export interface LocalDocuments {
  documents: LocalDocument[];
  errors: string[];
}

function formatDocument(document: object): string {
  return `${JSON.stringify(document, null, 2)}\n`;
}

/** An invalid file has an empty `text`, so that a pull overwrites it. */
export async function readLocalDocuments(kind: DocumentKind, directory: string): Promise<LocalDocuments> {
  const local: LocalDocuments = { documents: [], errors: [] };
  for (const path of await listFileNames(directory)) {
    const file = join(directory, path);
    if (!path.endsWith(EXTENSION)) {
      if (/\.(json\w*(\.txt)?|ya?ml)$/i.test(path)) local.errors.push(`${file}: invalid file name; expected NAME.json`);
      continue;
    }
    const name = path.slice(0, -EXTENSION.length);
    try {
      const document = parseJsonFile(decodeText(await readFile(file)));
      kind.validate(name, document);
      const text = formatDocument(kind.normalize(document));
      local.documents.push({ name, path, text, document, hasSecret: kind.hasSecret?.(document) });
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      local.errors.push(`${file}: ${error.message}`);
      local.documents.push({ name, path, text: '' });
    }
  }
  return local;
}

async function fetchDocuments(kind: DocumentKind, client: Client): Promise<(SyncedDocument & { etag: string })[]> {
  const documents = [];
  for (const name of await kind.listNames(client)) {
    const { document, etag } = await kind.read(client, name);
    documents.push({ name, path: name + EXTENSION, text: formatDocument(kind.normalize(document)), etag });
  }
  return documents;
}

/** Returns one change for each name whose documents are not `isEqual`. `apply` receives undefined for a missing side. */
function diffDocuments<Source extends SyncedDocument, Destination extends SyncedDocument>(
  sources: readonly Source[],
  destinations: readonly Destination[],
  isEqual: (source: Source, destination: Destination) => boolean,
  apply: (name: string, source: Source | undefined, destination: Destination | undefined) => Promise<unknown>,
): SyncChange[] {
  return [...new Set([...sources, ...destinations].map(({ name }) => name))].flatMap((name): SyncChange | [] => {
    const source = sources.find((document) => document.name === name);
    const destination = destinations.find((document) => document.name === name);
    if (source && destination && isEqual(source, destination)) return [];
    return {
      action: !source ? 'remove' : destination ? 'change' : 'add',
      path: name + EXTENSION,
      before: destination?.text,
      after: source?.text,
      apply: () => apply(name, source, destination),
    };
  });
}

export async function planDocumentPull(kind: DocumentKind, target: SyncTarget): Promise<SyncPlan> {
  const { client, directory } = target;
  const { documents } = await readLocalDocuments(kind, directory);
  const remote = await fetchDocuments(kind, client);
  const changes = diffDocuments(
    remote,
    documents,
    (saved, local) => saved.text === local.text,
    async (name, saved) => {
      const file = join(directory, name + EXTENSION);
      if (!saved) return rm(file);
      await mkdir(directory, { recursive: true });
      await writeFile(file, saved.text);
    },
  );
  return createPullPlan(target, changes, toBaseline(remote));
}

export async function planDocumentPush(
  kind: DocumentKind,
  target: SyncTarget,
  { documents }: LocalDocuments,
): Promise<SyncPlan> {
  const { client } = target;
  const remote = await fetchDocuments(kind, client);
  const changes = diffDocuments(
    documents,
    remote,
    (local, saved) => local.text === saved.text && !local.hasSecret,
    (name, local, saved) => {
      const precondition = saved ? { ifMatch: saved.etag } : { ifNoneMatch: '*' as const };
      return local ? kind.save(client, name, local.document, precondition) : kind.remove(client, name, precondition);
    },
  );
  return createPushPlan(target, changes, toBaseline(documents), toBaseline(remote));
}
