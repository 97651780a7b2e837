// Workflows and the console import this file, so it holds data only and imports no package.
import type { AddressField } from './address-fields.ts';
import type { RichField } from './rich-content.ts';

/** Everything that differs between channels. Code reads these fields and never compares a channel's name. */
export interface ChannelDescriptor {
  /** The name shown in the console. */
  label: { en: string; 'zh-TW': string };
  /**
   * `gateway`: sent through a provider. `inbox`: stored in the party's inbox, which needs no provider or address,
   * ignores quiet hours, and cannot carry a sensitive template.
   */
  transport: 'gateway' | 'inbox';
  /** The recipient field that holds the address, unless the provider names another. A device field stands for all three. */
  addressField?: AddressField;
  /** The fields of a template for this channel. */
  content: {
    subject: 'required' | 'optional' | 'none';
    /** `html`: values are escaped, and the body is sent inside the email layout, with an unsubscribe link. */
    body: 'text' | 'html';
    richFields?: readonly RichField[];
  };
  /** The body is counted in SMS segments, and its links must be within the provider's `approvedDomains`. */
  isSms?: true;
  /** The Temporal activity type that sends it. Workflow histories record this name. */
  activity: `send${string}`;
}

const LINK_AND_DATA_FIELDS = ['url', 'imageUrl', 'data', 'actions'] as const;

/** In digital-first order: the cheapest and richest channels come before SMS. */
export const CHANNEL_DESCRIPTORS = {
  LINE_BC: {
    label: { en: 'LINE BC', 'zh-TW': 'LINE BC' },
    transport: 'gateway',
    addressField: 'lineUserId',
    content: { subject: 'none', body: 'text', richFields: ['lineMessage'] },
    activity: 'sendLine',
  },
  LINE_AOA: {
    label: { en: 'LINE AOA', 'zh-TW': 'LINE AOA' },
    transport: 'gateway',
    addressField: 'lineUserId',
    content: { subject: 'none', body: 'text', richFields: ['lineMessage'] },
    activity: 'sendLine',
  },
  PUSH: {
    label: { en: 'Push', 'zh-TW': '推播' },
    transport: 'gateway',
    addressField: 'pushTokens',
    content: { subject: 'optional', body: 'text', richFields: LINK_AND_DATA_FIELDS },
    activity: 'sendPush',
  },
  EMAIL: {
    label: { en: 'Email', 'zh-TW': '電子郵件' },
    transport: 'gateway',
    addressField: 'email',
    content: { subject: 'required', body: 'html' },
    activity: 'sendEmail',
  },
  SMS: {
    label: { en: 'SMS', 'zh-TW': '簡訊' },
    transport: 'gateway',
    addressField: 'phone',
    content: { subject: 'none', body: 'text' },
    isSms: true,
    activity: 'sendSms',
  },
  IN_APP: {
    label: { en: 'In-app', 'zh-TW': '站內訊息' },
    transport: 'inbox',
    content: { subject: 'optional', body: 'text', richFields: LINK_AND_DATA_FIELDS },
    activity: 'sendInApp',
  },
  CHAT: {
    label: { en: 'Chat', 'zh-TW': '團隊聊天' },
    transport: 'gateway',
    addressField: 'chat',
    content: { subject: 'optional', body: 'text', richFields: LINK_AND_DATA_FIELDS },
    activity: 'sendChat',
  },
} as const satisfies Record<string, ChannelDescriptor>;
