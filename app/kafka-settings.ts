import { readFileSync } from 'node:fs';
import type { EventRoute } from '../domain/events/event-routes.ts';
import { parseRoutes } from '../domain/events/route-file.ts';
import { decodeText } from '../services/files/decode-text.ts';
import { parseJsonFile } from '../services/files/json-file.ts';
import type { KafkaSettings } from '../worker/kafka/client.ts';
import { createEnumParser, createPatternParser, type EnvironmentParser } from './environment.ts';

export interface KafkaConfig {
  connection: KafkaSettings;
  group: string;
  outPrefix: string;
}

const parseHostAndPort = createPatternParser(/^[^\s/]+:\d{1,5}$/, 'must be a comma-separated list of host:port');
const readTextFile = (path: string): string => readFileSync(path, 'utf8');

export function readRoutes(variables: EnvironmentParser): EventRoute[] {
  return (
    variables.optional('TIDINGS_KAFKA_ROUTES', (path) => parseRoutes(parseJsonFile(decodeText(readFileSync(path))))) ??
    parseRoutes([])
  );
}

function readTls(variables: EnvironmentParser): KafkaSettings['tls'] {
  const tlsSetting = variables.optional('KAFKA_TLS', createEnumParser('true', 'false'));
  const ca = variables.optional('KAFKA_TLS_CA_FILE', readTextFile);
  const cert = variables.optional('KAFKA_TLS_CERT_FILE', readTextFile);
  const key = variables.optional('KAFKA_TLS_KEY_FILE', readTextFile);
  if (!cert !== !key) variables.addIssue('KAFKA_TLS_CERT_FILE', 'must be set together with KAFKA_TLS_KEY_FILE');
  return tlsSetting === 'true' || (tlsSetting === undefined && (ca ?? cert)) ? { ca, cert, key } : undefined;
}

function readSasl(variables: EnvironmentParser): KafkaSettings['sasl'] {
  if (!['MECHANISM', 'USERNAME', 'PASSWORD'].some((name) => variables.optional(`KAFKA_SASL_${name}`))) return undefined;
  return {
    mechanism: variables.required('KAFKA_SASL_MECHANISM', createEnumParser('plain', 'scram-sha-256', 'scram-sha-512')),
    username: variables.required('KAFKA_SASL_USERNAME'),
    password: variables.required('KAFKA_SASL_PASSWORD'),
  };
}

/** Development defaults to its own group and prefix, so it cannot affect production topics on a shared broker. */
export function readKafkaConfig(
  variables: EnvironmentParser,
  isDev: boolean,
  isPrefixExplicitlyEmpty: boolean,
): KafkaConfig | undefined {
  const brokers = variables.optional('KAFKA_BROKERS', (text) =>
    text.split(',').map((broker) => parseHostAndPort(broker.trim())),
  );
  const connection = { tls: readTls(variables), sasl: readSasl(variables) };
  const group = variables.optional('TIDINGS_KAFKA_GROUP') ?? (isDev ? 'tidings-dev' : 'notification-service');
  const outPrefix =
    variables.optional(
      'TIDINGS_KAFKA_OUT_PREFIX',
      createPatternParser(/^[\w.-]{1,200}$/, 'must be 1 to 200 letters, digits, "_", "." or "-"'),
    ) ?? (isDev && !isPrefixExplicitlyEmpty ? 'dev.' : '');
  return brokers && { connection: { brokers, ...connection }, group, outPrefix };
}
