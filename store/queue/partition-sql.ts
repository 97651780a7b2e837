import { BLOCKED_MARKER_PATTERN } from '../../domain/notification/queue-partition.ts';

/** A row may be in a blocked partition only together with a `recheck_at`, which enforces its expiry. */
export const UNBLOCKED_LANE_SQL = `regexp_replace(lane, '${BLOCKED_MARKER_PATTERN}', '')`;
