import type { NotificationRef, Priority } from '../../domain/notification/notification.ts';
import type { ProviderAccount } from '../../domain/providers/provider-account.ts';
import type { GatewayConnection } from '../../providers/provider.ts';
import type { WorkerContext } from '../worker-context.ts';

/** A longer wait is handled by failover or a Temporal retry, instead of inside the activity. */
const MAX_WAIT_MS = 20_000;
const MAX_CRITICAL_WAIT_MS = 5_000;

/** Holds at most one connection for one delivery, so that waiting for it is outside the lease and the gateway timeout. */
export interface ConnectionHolder {
  /** True if `account` needs no reservation, or one is now held. Idempotent, so a transaction may repeat it. */
  tryReserve(account: ProviderAccount): boolean;
  /** Returns false if all of the provider's connections stay in use. */
  waitForConnection(account: ProviderAccount, priority: Priority): Promise<boolean>;
  getConnection(): GatewayConnection | undefined;
  release(): void;
}

export function createConnectionHolder(
  { gateways, backpressure }: Pick<WorkerContext, 'gateways' | 'backpressure'>,
  ref: NotificationRef,
): ConnectionHolder {
  let held: { providerId: string; connection: GatewayConnection } | undefined;

  function releaseConnection(): void {
    held?.connection.release();
    held = undefined;
  }

  function holdConnection({ id }: ProviderAccount, connection: GatewayConnection | undefined): boolean {
    held = connection && { providerId: id, connection };
    return held !== undefined;
  }

  return {
    tryReserve(account) {
      if (held?.providerId === account.id) return true;
      releaseConnection();
      const { connections } = gateways.getGateway(account);
      return !connections || holdConnection(account, connections.reserveIdle());
    },
    async waitForConnection(account, priority) {
      const { connections } = gateways.getGateway(account);
      if (!connections) return true;
      const isCritical = priority === 'critical';
      const reservation = connections.reserve({
        isCritical,
        timeoutMs: isCritical ? MAX_CRITICAL_WAIT_MS : MAX_WAIT_MS,
      });
      // The partition's backlog stays in the queue meanwhile.
      return holdConnection(account, await backpressure.trackIoWait(ref, 'connection', reservation));
    },
    getConnection: () => held?.connection,
    release: releaseConnection,
  };
}
