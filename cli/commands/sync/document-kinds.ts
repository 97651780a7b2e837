import { isDeepStrictEqual } from 'node:util';
import type { Client, ConditionalOptions } from '../../../client/index.ts';
import { routeDefinitionSchema, validateRoute } from '../../../domain/events/event-routes.ts';
import { journeyDefinitionSchema } from '../../../domain/journeys/definition.ts';
import { maskHeaderValues } from '../../../domain/journeys/header-secrets.ts';
import { compileProgram, listTemplateCodes } from '../../../domain/journeys/program.ts';
import { validateDefinition } from '../../../domain/journeys/validate-definition.ts';
import { nameSchema, parseOrThrow, templateCodeSchema } from '../../../domain/validation.ts';

/** A type of resource that is kept as one JSON file each. */
export interface DocumentKind {
  subdirectory: string;
  /** Returns the document with defaults applied, keys in canonical order, and secrets masked as the API does. */
  normalize(document: unknown): object;
  hasSecret?(document: unknown): boolean;
  /** Applies the API's checks that need no stored data, so that a push saves nothing unless every file is valid. */
  validate(name: string, document: unknown): void;
  listNames(client: Client): Promise<string[]>;
  read(client: Client, name: string): Promise<{ document: object; etag: string }>;
  save(client: Client, name: string, document: unknown, precondition: ConditionalOptions): Promise<unknown>;
  remove(client: Client, name: string, precondition: ConditionalOptions): Promise<unknown>;
}

const JOURNEYS: DocumentKind = {
  subdirectory: 'journeys',
  normalize: (document) => maskHeaderValues(parseOrThrow(journeyDefinitionSchema, document)),
  hasSecret(document) {
    const definition = parseOrThrow(journeyDefinitionSchema, document);
    return !isDeepStrictEqual(definition, maskHeaderValues(definition));
  },
  validate(name, document) {
    parseOrThrow(templateCodeSchema, name, 'file name');
    const definition = parseOrThrow(journeyDefinitionSchema, document);
    // The templates may be saved by the same push, so the server checks that they exist.
    validateDefinition(definition, new Set(listTemplateCodes(compileProgram(definition))));
  },
  listNames: async (client) => (await Array.fromAsync(client.all('listJourneys'))).map(({ code }) => code),
  async read(client, code) {
    const { description, steps, exitOn, etag } = await client.getJourney({ code });
    return { document: { description, steps, exitOn }, etag };
  },
  save: (client, code, document, precondition) => client.saveJourney({ code, body: document as never }, precondition),
  remove: (client, code, precondition) => client.deleteJourney({ code }, precondition),
};

const ROUTES: DocumentKind = {
  subdirectory: 'routes',
  normalize: (document) => parseOrThrow(routeDefinitionSchema, document),
  validate(name, document) {
    parseOrThrow(nameSchema, name, 'file name');
    validateRoute(parseOrThrow(routeDefinitionSchema, document));
  },
  listNames: async (client) => (await Array.fromAsync(client.all('listRoutes'))).map(({ name }) => name),
  async read(client, name) {
    const { name: _name, tenant, etag, ...document } = await client.getRoute({ name });
    return { document, etag };
  },
  save: (client, name, document, precondition) => client.saveRoute({ name, body: document as never }, precondition),
  remove: (client, name, precondition) => client.deleteRoute({ name }, precondition),
};

/** In dependency order: a route can name a journey. */
export const DOCUMENT_KINDS: readonly DocumentKind[] = [JOURNEYS, ROUTES];
