import type { Priority } from '../notification/notification.ts';

const MAX_SEGMENTS = 100;
const INITIAL_RESOLUTION_MS = 1_000;
/** Beyond this, merging by time cannot reduce the number of segments further. */
const MAX_RESOLUTION_MS = 2 ** 45;

/** Rows that use the same providers at about the same time. Times are epoch milliseconds. */
export interface WorkloadSegment {
  rowCount: number;
  /** The provider of each message of one row. A provider appears once for each call. */
  providerNames: string[];
  priority: Priority;
  /** 0 if the rows are released on acceptance. */
  firstReleaseAt: number;
  lastReleaseAt: number;
  /** Null if the rows expire `lifetimeMs` after their release. */
  expiresAt: number | null;
  lifetimeMs: number;
}

export interface WorkloadBuilder {
  add(segment: WorkloadSegment): void;
  build(): WorkloadSegment[];
}

/** Summarizes any number of rows in bounded space, by merging segments whose times are close. */
export function createWorkloadBuilder(): WorkloadBuilder {
  let segments = new Map<string, WorkloadSegment>();
  let resolutionMs = INITIAL_RESOLUTION_MS;

  function merge(segment: WorkloadSegment): void {
    const { providerNames, priority, firstReleaseAt, expiresAt, lifetimeMs } = segment;
    const expiryKey = expiresAt === null ? `+${lifetimeMs}` : Math.floor(expiresAt / resolutionMs);
    const key = `${providerNames} ${priority} ${Math.floor(firstReleaseAt / resolutionMs)} ${expiryKey}`;
    const existing = segments.get(key);
    if (!existing) {
      segments.set(key, { ...segment });
      return;
    }
    // The widest interval is kept, so that merging never predicts an expiry that would not occur.
    existing.rowCount += segment.rowCount;
    existing.firstReleaseAt = Math.min(existing.firstReleaseAt, firstReleaseAt);
    existing.lastReleaseAt = Math.max(existing.lastReleaseAt, segment.lastReleaseAt);
    if (expiresAt !== null) existing.expiresAt = Math.max(existing.expiresAt ?? 0, expiresAt);
  }

  return {
    add(segment) {
      merge(segment);
      while (segments.size > MAX_SEGMENTS && resolutionMs < MAX_RESOLUTION_MS) {
        const previousSegments = segments;
        segments = new Map();
        resolutionMs *= 2;
        for (const previous of previousSegments.values()) merge(previous);
      }
    },
    build: () => [...segments.values()],
  };
}
