import express from 'express';
import { FAIL_CODES, PRIORITIES } from '../domain/notification/notification.ts';
import { SEND_OUTCOMES } from '../domain/providers/gateway.ts';
import { PROVIDER_TYPES } from '../providers/registry.ts';
import { EVENT_RESULTS } from '../services/events/event-outcome.ts';
import { WEBHOOK_RESULTS } from '../services/receipts/receive-webhook.ts';
import { metrics, scrapeMetrics } from '../telemetry/metrics.ts';
import { type HttpServer, startHttpServer } from './http-server.ts';
import type { Settings } from './settings.ts';

const DEFAULT_METRICS_PORT = 9464;

/** Prometheus computes no increase for the first sample of a series, so a burst that creates one would raise no alert. */
function initializeSeries({ routes }: Settings): void {
  for (const priority of PRIORITIES) metrics.accepted.inc({ priority }, 0);
  for (const result of ['SENT', ...FAIL_CODES]) metrics.completed.inc({ result }, 0);
  for (const [type, { channels }] of Object.entries(PROVIDER_TYPES)) {
    metrics.missingReceipts.inc({ type }, 0);
    for (const result of [...WEBHOOK_RESULTS, 'BAD_SIGNATURE']) metrics.webhooks.inc({ type, result }, 0);
    for (const channel of channels) {
      for (const outcome of SEND_OUTCOMES) metrics.gatewayCalls.zero({ type, channel, outcome });
    }
  }
  for (const { topic } of routes) {
    for (const result of EVENT_RESULTS) metrics.inputEvents.inc({ topic, result }, 0);
  }
}

/** Metrics need no credential, so they have their own port, which a proxy in front of the API does not expose. */
export function startMetricsServer(settings: Settings): Promise<HttpServer> {
  initializeSeries(settings);
  const app = express()
    .disable('x-powered-by')
    .get('/metrics', async (_request, response) => {
      const { type, text } = await scrapeMetrics();
      response.setHeader('content-type', type).end(text);
    });
  const ports = settings.metricsPort === undefined ? [DEFAULT_METRICS_PORT, 0] : [settings.metricsPort];
  return startHttpServer(app, settings.host, ports, 'TIDINGS_METRICS_PORT');
}
