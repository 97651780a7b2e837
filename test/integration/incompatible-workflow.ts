// Every workflow type with a new first step that is not guarded by `patched()`, so replay must fail.
import { sleep } from '@temporalio/workflow';
import * as workflows from '../../workflows/index.ts';

function prependTimer<Args extends unknown[], Result>(workflow: (...args: Args) => Promise<Result>) {
  return async (...args: Args): Promise<Result> => {
    await sleep('1s');
    return workflow(...args);
  };
}

export const group = prependTimer(workflows.group);
export const journey = prependTimer(workflows.journey);
export const notification = prependTimer(workflows.notification);
export const purge = prependTimer(workflows.purge);
export const webhook = prependTimer(workflows.webhook);
export const webhookEndpoint = prependTimer(workflows.webhookEndpoint);
