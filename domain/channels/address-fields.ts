/** The fields of a recipient that hold a list of devices, one field for each push platform. */
export const DEVICE_FIELDS = ['pushTokens', 'apnsTokens', 'webPushSubscriptions'] as const;

/** The fields of a recipient that hold addresses. The first that is set identifies a recipient in throttle keys. */
export const ADDRESS_FIELDS = ['phone', 'email', 'lineUserId', ...DEVICE_FIELDS, 'chat'] as const;

export type AddressField = (typeof ADDRESS_FIELDS)[number];

export function isDeviceField(field: string | undefined): boolean {
  return DEVICE_FIELDS.some((deviceField) => deviceField === field);
}
