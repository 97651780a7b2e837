// The observations of a run, which the checker evaluates. Times are epoch milliseconds.
import type { RunView } from '../../domain/journeys/views.ts';
import type { Status } from '../../domain/notification/notification.ts';

/** A notification that Tidings or the broker acknowledged. */
export interface AcceptedNotification {
  id: string;
  /** The expected destination of its message. */
  address: string;
  /** Its `sendAt`. */
  notBefore?: number;
  /** For a digest member or a journey's step: the name under which the message lists it. */
  item?: string;
  /** For a journey's step: its run. */
  run?: AcceptedRun;
}

/** A journey run that Tidings acknowledged. */
export interface AcceptedRun {
  id: string;
  key: string;
  /** The destination of all its messages. */
  address: string;
  /** When Tidings acknowledged the run's exit event, if it has one. */
  exitAcceptedAt?: number;
}

/** The state of a journey run according to the API. */
export interface ReportedRun {
  id: string;
  status: RunView['status'];
  /** Its `send` steps. */
  steps: { id: string; notificationId: string | null }[];
}

/** A send request, as recorded by the gateway. */
export interface GatewayCall {
  address: string;
  /** The items that the message lists, if it is a digest or a journey's step. */
  items: string[];
  arrivedAt: number;
  respondedAt: number;
  accepted: boolean;
  /** The gateway dropped the connection, or responded after the timeout. */
  isResponseLost: boolean;
  /** The message was rejected permanently, or bounced. */
  isPermanentFailure: boolean;
  /** The gateway was down or hanging for every caller. */
  isDuringOutage: boolean;
}

/** A `sent` or `failed` event, as read from the broker or the API. */
export interface FinalEvent {
  notificationId: string;
  eventId: string;
  status: Status;
  at: number;
}

export interface Fault {
  kind: string;
  at: number;
  /** When the restart of the killed process began. */
  restartedAt: number;
  recoveredAt: number;
  /** The number of workers that the fault can prevent from recording a gateway's response. */
  interruptedWorkerCount: number;
  killsWorker: boolean;
  /** Nothing can be sent during the fault. */
  haltsSending: boolean;
  isGatewayOutage: boolean;
}

/** The state of a notification according to the API. */
export interface ReportedState {
  id: string;
  status: Status;
  createdAt: number;
  markedAsPossibleDuplicate: boolean;
  digestId: string | null;
  digestSize: number | null;
}

export interface ChaosRecord {
  acceptedNotifications: AcceptedNotification[];
  acceptedRuns: AcceptedRun[];
  reportedRuns: ReportedRun[];
  calls: GatewayCall[];
  events: FinalEvent[];
  faults: Fault[];
  reportedStates: ReportedState[];
  /** The roles of processes that exited without an injected fault. */
  crashedRoles: string[];
  maxAttempts: number;
  /** The documented limit on one worker's concurrent gateway calls. */
  maxInFlightPerWorker: number;
}
