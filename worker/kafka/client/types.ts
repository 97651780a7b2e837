import type * as Kafkajs from 'kafkajs';

export interface KafkaSettings {
  brokers: string[];
  /** PEM strings. An empty object enables TLS with Node's default root certificates. */
  tls?: { ca?: string; cert?: string; key?: string };
  sasl?: { mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512'; username: string; password: string };
}

export interface KafkaRecord {
  topic: string;
  partition: number;
  offset: string;
  timestamp: Date;
  key: Buffer | null;
  value: Buffer | null;
  /** A repeated header has its last value. */
  headers: Record<string, string>;
}

export interface OutgoingRecord {
  topic: string;
  key: string;
  value: string;
  headers?: Record<string, string>;
}

export interface ConsumeOptions {
  group: string;
  topic: string;
  /** The start position when the group has no offsets on the topic. Must always return its first result; may throw. */
  getStartPosition(topicExistsNow: boolean): Promise<'end' | 'start'>;
  /** With the start position `end`: starts at the first record written since this time, not at the current end. */
  endTime?: Date;
  /** Receives one partition's records in order, one call at a time. If it throws, the same records are retried. */
  onBatch(records: KafkaRecord[]): Promise<void>;
}

export interface Subscription {
  /** Resolves once the start position is fixed, so every record published afterwards will be consumed. */
  positioned: Promise<void>;
  /** Lets a running `onBatch` finish, commits it and leaves the group. */
  stop(): Promise<void>;
}

export interface KafkaClient {
  /** At least once, and in order for each key. After a rejection, any of the records may have been written. */
  publish(records: OutgoingRecord[]): Promise<void>;
  consume(options: ConsumeOptions): Subscription;
  /** False until the first response from a broker. */
  isReachable(): boolean;
  close(): Promise<void>;
}

/**
 * A kafkajs instance that is discarded after its first failure, because kafkajs does not recover reliably. It is never
 * shared: consumers with the same instance and group would clear each other's cached offsets.
 */
export interface Session {
  kafka: Kafkajs.Kafka;
  /** Closes its connections permanently, so that no pending retry can take effect later. */
  destroy(): void;
}

export type OpenSession = (requestTimeoutMs: number) => Session;
