import { InvalidRequestError } from '../errors.ts';

/** The columns that a reader of a table looks for. */
export interface ColumnSpec {
  /** A header has at least one of these. */
  keyColumns: readonly string[];
  otherColumns?: readonly string[];
  /** The other names of a column, in groups of descending precedence. They apply only if the column itself is absent. */
  aliases?: Readonly<Record<string, readonly (readonly string[])[]>>;
}

const splitNames = (names: string): string[] => names.trim().split(/\s+/);

/** A customer list often has both a mobile column and a general phone column, so the first group takes precedence. */
export const ADDRESS_COLUMN_ALIASES = {
  phone: [
    splitNames(`
      mobile mobileNumber mobileNo mobilePhone mobilePhoneNumber cell cellNumber cellPhone cellPhoneNumber msisdn smsNumber
      手機 手機號 手機號碼 手機門號 手機電話 門號 行動電話 行動電話號碼 行動號碼 手机 手机号 手机号码 移动电话`),
    splitNames(`
      phoneNumber phoneNo telephone telephoneNumber tel telNo contactNumber contactPhone
      電話 電話號碼 聯絡電話 連絡電話 聯繫電話 电话 电话号码 联系电话`),
  ],
  email: [
    splitNames(`
      emailAddress emailAddr contactEmail
      電子郵件 電子郵件地址 電子郵件信箱 電子信箱 電子郵箱 電郵 電郵地址 email信箱 email地址 电子邮件 电子邮件地址 电子邮箱`),
    splitNames('mail 信箱 郵箱 郵件 聯絡信箱 邮箱 邮件'),
  ],
  lineUserId: [splitNames('lineUid')],
  pushTokens: [splitNames('pushToken deviceToken fcmToken')],
  apnsTokens: [splitNames('apnsToken')],
  webPushSubscriptions: [splitNames('webPushSubscription')],
} satisfies ColumnSpec['aliases'];

export const LANGUAGE_COLUMN_ALIASES = [
  splitNames('locale lang languageCode languageTag preferredLanguage 語言 語系 語言代碼 偏好語言 语言 语种'),
];

const INVISIBLE_CHARACTERS = /[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;

/** Removes what people vary without meaning to: case, width, separators, invisible characters and a "required" `*`. */
function normalizeColumnName(name: string): string {
  return name
    .replace(INVISIBLE_CHARACTERS, '')
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s\p{Cc}\p{Pd}_.*#]/gu, '');
}

export function hasKeyColumn(names: readonly string[], { keyColumns, aliases }: ColumnSpec): boolean {
  const normalizedNames = new Set(names.map(normalizeColumnName));
  return keyColumns
    .flatMap((column) => [column, ...(aliases?.[column]?.flat() ?? [])])
    .some((name) => normalizedNames.has(normalizeColumnName(name)));
}

/** Returns `names` with each column of `spec` in the spelling of `spec`. Throws if two names mean the same column. */
export function resolveColumnNames(names: readonly string[], spec: ColumnSpec): string[] {
  const knownNames = [...(spec.otherColumns ?? []), ...spec.keyColumns];
  const canonicalNames = new Map(knownNames.map((name) => [normalizeColumnName(name), name]));
  const normalizedNames = names.map(normalizeColumnName);
  const columns = names.map((name) =>
    knownNames.includes(name) ? name : (canonicalNames.get(normalizeColumnName(name)) ?? name.trim()),
  );
  for (const [column, groups] of Object.entries(spec.aliases ?? {})) {
    for (const group of groups) {
      if (columns.includes(column)) break;
      // An alias that is itself a known name, such as a template's variable, keeps that meaning.
      const aliases = new Set(group.map(normalizeColumnName).filter((alias) => !canonicalNames.has(alias)));
      const indexes = [...normalizedNames.keys()].filter((index) => aliases.has(normalizedNames[index] ?? ''));
      if (indexes.length > 1) {
        const numbers = indexes.map((index) => index + 1).join(' and ');
        throw new InvalidRequestError(`columns ${numbers} could each be ${column}; rename one of them to ${column}`);
      }
      for (const index of indexes) columns[index] = column;
    }
  }
  for (const [index, name] of columns.entries()) {
    const firstIndex = columns.indexOf(name);
    if (name && firstIndex < index)
      throw new InvalidRequestError(`columns ${firstIndex + 1} and ${index + 1} have the same name`);
  }
  return columns;
}
