import type { Client } from '@temporalio/client';
import type { Role } from '../../app/settings.ts';
import { createApiClient } from '../../test/harness/api-client.ts';
import { startBroker } from '../harness/kafka.ts';
import { connectTemporal, type Stack, type TidingsServer } from '../harness/stack.ts';
import { connectFaultyGateway, type FaultyGateway } from './gateway.ts';
import { saveJourney } from './journey.ts';
import { startLoadBalancer } from './load-balancer.ts';
import { type IntakeClients, PAYMENT_ROUTE, saveDigestTemplate } from './traffic.ts';

interface Replica {
  role: Role;
  /** Undefined between `kill()` and `restart()`. */
  server?: TidingsServer;
  kill(): Promise<void>;
  restart(): Promise<void>;
}

/** Two processes of each role, on one PostgreSQL, one Temporal and one broker. */
export interface Cluster extends IntakeClients {
  stack: Stack;
  replicas: Replica[];
  gateway: FaultyGateway;
  temporal: Client;
  crashedRoles: string[];
}

export async function startCluster(stack: Stack, seed: number, withKafka: boolean): Promise<Cluster> {
  const replicas: Replica[] = [];
  const crashedRoles: string[] = [];
  const broker = withKafka ? await startBroker(stack, PAYMENT_ROUTE) : undefined;
  const url = await startLoadBalancer(stack.scope, () =>
    replicas.flatMap(({ role, server }) => (role === 'api' && server ? Number(new URL(server.api.url).port) : [])),
  );
  const environment = { TIDINGS_PUBLIC_URL: url, ...broker?.environment };

  function createReplica(role: Role): Replica {
    const replica: Replica = {
      role,
      async kill() {
        const { server } = replica;
        replica.server = undefined;
        await server?.kill();
      },
      async restart() {
        const server = await stack.startTidings({ roles: role, environment });
        replica.server = server;
        void server.exited.then(
          () => replica.server === server && !stack.scope.signal.aborted && crashedRoles.push(role),
        );
      },
    };
    return replica;
  }

  const roles: Role[] = withKafka ? ['api', 'worker', 'consumer'] : ['api', 'worker'];
  replicas.push(...[...roles, ...roles].map(createReplica));
  await Promise.all(replicas.map(({ restart }) => restart()));
  const api = createApiClient(url, stack.installation.apiKey);
  const gateway = await connectFaultyGateway(stack, api, seed);
  await saveDigestTemplate(api);
  await saveJourney(api);
  return {
    stack,
    api,
    broker,
    acceptedRuns: [],
    replicas,
    gateway,
    temporal: await connectTemporal(stack),
    crashedRoles,
  };
}
