import { describe, expect, test } from 'vitest';
import { APNS_ERRORS } from '../../../providers/adapters/apns-errors.ts';
import { FCM_ERRORS } from '../../../providers/adapters/fcm-errors.ts';
import { LINE_ERRORS } from '../../../providers/adapters/line-errors.ts';
import { MITAKE_ERRORS } from '../../../providers/adapters/mitake-errors.ts';
import { TWILIO_ERRORS } from '../../../providers/adapters/twilio-errors.ts';
import { WEB_PUSH_ERRORS } from '../../../providers/adapters/webpush-errors.ts';
import { type ErrorTable, toFailureClassification } from '../../../providers/error-table.ts';
import { APNS_ERROR_RESPONSES, startApnsSimulator } from '../../simulators/apns.ts';
import { FCM_ERROR_RESPONSES, startFcmSimulator } from '../../simulators/fcm.ts';
import { LINE_ERROR_RESPONSES, startLineSimulator } from '../../simulators/line.ts';
import { MITAKE_ERROR_RESPONSES, startMitakeSimulator } from '../../simulators/mitake.ts';
import { buildSendRequest, connectToSimulator } from '../../simulators/provider-fixture.ts';
import { startTwilioSimulator, TWILIO_ERROR_RESPONSES } from '../../simulators/twilio.ts';
import { startWebPushSimulator, WEB_PUSH_ERROR_RESPONSES } from '../../simulators/webpush.ts';

const FIXED_LINE_NUMBER = '+886223456789';

describe.each([
  ['twilio', 'SMS', TWILIO_ERRORS, TWILIO_ERROR_RESPONSES, startTwilioSimulator],
  ['line', 'LINE_BC', LINE_ERRORS, LINE_ERROR_RESPONSES, startLineSimulator],
  ['fcm', 'PUSH', FCM_ERRORS, FCM_ERROR_RESPONSES, startFcmSimulator],
  ['mitake', 'SMS', MITAKE_ERRORS, MITAKE_ERROR_RESPONSES, startMitakeSimulator],
  ['apns', 'PUSH', APNS_ERRORS, APNS_ERROR_RESPONSES, startApnsSimulator],
  ['webpush', 'PUSH', WEB_PUSH_ERRORS, WEB_PUSH_ERROR_RESPONSES, startWebPushSimulator],
])('the %s error table', (type, channel, table: ErrorTable, responses, startSimulator) => {
  test("has one entry for each of the vendor's responses", () => {
    expect(Object.keys(table).sort()).toEqual(Object.keys(responses).sort());
  });

  test.each(Object.entries(table))('classifies the response for %s by that entry', async (name, rule) => {
    const { simulator, gateway } = await connectToSimulator(type, startSimulator());
    const request = buildSendRequest(channel, rule.phoneType ? { address: FIXED_LINE_NUMBER } : simulator.destination);

    for (const response of [responses[name]].flat()) {
      simulator.setBehavior(() => response);
      const { reason, httpStatus, retryAfterMs: _retryAfterMs, ...classification } = await gateway.send(request);
      expect(classification).toEqual(toFailureClassification(rule));
      expect(reason).toMatch(new RegExp(`^HTTP ${response.status}: \\S`));
    }
  });
});
