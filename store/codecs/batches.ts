import { z } from 'zod';
import type { WorkloadSegment } from '../../domain/batches/workload.ts';
import { defineCodec } from './codec.ts';

export const workloadCodec = defineCodec<WorkloadSegment[]>(
  'batch workload',
  z.array(
    z.strictObject({
      rowCount: z.int(),
      providerNames: z.array(z.string()),
      priority: z.enum(['critical', 'normal', 'bulk']),
      firstReleaseAt: z.number(),
      lastReleaseAt: z.number(),
      expiresAt: z.number().nullable(),
      lifetimeMs: z.number(),
    }),
  ),
);
