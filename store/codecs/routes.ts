import { z } from 'zod';
import type { RouteDefinition } from '../../domain/events/event-routes.ts';
import { defineCodec, definePublicShape } from './codec.ts';

/** `routes.definition` */
export const routeDefinitionCodec = defineCodec<RouteDefinition>(
  'route',
  definePublicShape({ topic: z.string(), eventType: z.string() }),
);
