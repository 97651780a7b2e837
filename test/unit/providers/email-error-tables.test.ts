import { describe, expect, test } from 'vitest';
import { HTTP_ERRORS } from '../../../providers/adapters/http-errors.ts';
import { MAILGUN_ERRORS } from '../../../providers/adapters/mailgun-errors.ts';
import { POSTMARK_ERRORS } from '../../../providers/adapters/postmark-errors.ts';
import { RESEND_ERRORS } from '../../../providers/adapters/resend-errors.ts';
import { SENDGRID_ERRORS } from '../../../providers/adapters/sendgrid-errors.ts';
import { SES_ERRORS } from '../../../providers/adapters/ses-errors.ts';
import { SMTP_ERRORS } from '../../../providers/adapters/smtp-errors.ts';
import { SURENOTIFY_ERRORS } from '../../../providers/adapters/surenotify-errors.ts';
import { type ErrorRule, toFailureClassification } from '../../../providers/error-table.ts';
import { HTTP_ERROR_RESPONSES, startHttpGatewaySimulator } from '../../simulators/http-gateway.ts';
import { MAILGUN_ERROR_RESPONSES, startMailgunSimulator } from '../../simulators/mailgun.ts';
import { POSTMARK_ERROR_RESPONSES, startPostmarkSimulator } from '../../simulators/postmark.ts';
import { buildSendRequest, connectToSimulator } from '../../simulators/provider-fixture.ts';
import { RESEND_ERROR_RESPONSES, startResendSimulator } from '../../simulators/resend.ts';
import { SENDGRID_ERROR_RESPONSES, startSendGridSimulator } from '../../simulators/sendgrid.ts';
import { SES_ERROR_RESPONSES, startSesSimulator } from '../../simulators/ses.ts';
import { SMTP_ERROR_REPLIES, startSmtpSimulator } from '../../simulators/smtp.ts';
import { SURENOTIFY_ERROR_RESPONSES, startConfiguredSureNotify } from '../../simulators/surenotify.ts';

const setHttpResponse = (simulator, behavior) => simulator.setBehavior(() => behavior);

function setSmtpReply(simulator, [command, reply]) {
  for (const name of ['CONNECT', 'AUTH', 'MAIL FROM', 'RCPT TO', 'DATA'])
    simulator.rejectCommand(name, name === command ? reply : undefined);
}

describe.each([
  ['smtp', SMTP_ERRORS, SMTP_ERROR_REPLIES, startSmtpSimulator, setSmtpReply],
  ['ses', SES_ERRORS, SES_ERROR_RESPONSES, startSesSimulator, setHttpResponse],
  ['surenotify', SURENOTIFY_ERRORS, SURENOTIFY_ERROR_RESPONSES, startConfiguredSureNotify, setHttpResponse],
  ['http', HTTP_ERRORS, HTTP_ERROR_RESPONSES, startHttpGatewaySimulator, setHttpResponse],
  ['mailgun', MAILGUN_ERRORS, MAILGUN_ERROR_RESPONSES, startMailgunSimulator, setHttpResponse],
  ['postmark', POSTMARK_ERRORS, POSTMARK_ERROR_RESPONSES, startPostmarkSimulator, setHttpResponse],
  ['resend', RESEND_ERRORS, RESEND_ERROR_RESPONSES, startResendSimulator, setHttpResponse],
  ['sendgrid', SENDGRID_ERRORS, SENDGRID_ERROR_RESPONSES, startSendGridSimulator, setHttpResponse],
])('%s', (type, table, responsesByRule, startSimulator, setResponse) => {
  test.each(Object.entries<ErrorRule>(table))('applies the rule %s to its responses', async (ruleName, rule) => {
    const { simulator, gateway } = await connectToSimulator(type, startSimulator());
    expect(responsesByRule[ruleName]).not.toHaveLength(0);
    for (const response of responsesByRule[ruleName]) {
      setResponse(simulator, response);
      const { outcome, isMessageScoped, allowsFailover } = await gateway.send(buildSendRequest('EMAIL'));
      expect({ outcome, isMessageScoped, allowsFailover }, JSON.stringify(response)).toEqual(
        toFailureClassification(rule),
      );
    }
    expect(simulator.messages).toEqual([]);
  });
});
