import type { AcceptedNotification, ChaosRecord, Fault, FinalEvent, GatewayCall, ReportedState } from './record.ts';

/** Everything that was observed about one notification. */
export interface NotificationTrace extends AcceptedNotification {
  state: ReportedState | undefined;
  /** The digest that `state.digestId` refers to. */
  digest: ReportedState | undefined;
  calls: GatewayCall[];
  events: FinalEvent[];
}

export function buildTraces(record: ChaosRecord): Map<string, NotificationTrace> {
  const { acceptedNotifications, calls, events, reportedStates } = record;
  const callsByAddress = Map.groupBy(calls, ({ address }) => address);
  const eventsById = Map.groupBy(events, ({ notificationId }) => notificationId);
  const statesById = new Map(reportedStates.map((state) => [state.id, state]));
  return new Map(
    acceptedNotifications.map((notification) => {
      const { id, address, item } = notification;
      const state = statesById.get(id);
      // A call counts once per occurrence of the item.
      const matchingCalls = (callsByAddress.get(address) ?? []).flatMap((call) =>
        item ? call.items.filter((listedItem) => listedItem === item).map(() => call) : call,
      );
      const digest = statesById.get(state?.digestId ?? '');
      return [id, { ...notification, state, digest, calls: matchingCalls, events: eventsById.get(id) ?? [] }];
    }),
  );
}

export function isInFlightAt({ arrivedAt, respondedAt }: GatewayCall, { at }: Fault, marginMs: number): boolean {
  return arrivedAt - marginMs <= at && at <= respondedAt + marginMs;
}
