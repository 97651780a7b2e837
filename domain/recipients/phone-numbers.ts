import {
  getCountryCallingCode,
  isSupportedCountry,
  type PhoneNumberType,
  parsePhoneNumberFromString,
} from 'libphonenumber-js/max';

const VIETNAM_MOBILE_PREFIXES: Readonly<Record<string, string>> = {
  120: '70',
  121: '79',
  122: '77',
  123: '83',
  124: '84',
  125: '85',
  126: '76',
  127: '81',
  128: '78',
  129: '82',
  186: '56',
  188: '58',
  199: '59',
};

/** Converts a mobile number from a numbering plan that libphonenumber has dropped, where the conversion is certain. */
function convertObsoleteNumber(number: string): string {
  return (
    number
      // Mexico dropped the mobile prefixes 1, 044 and 045, and the trunk prefix 01, in 2019.
      .replace(/^\+52(?:1|04[45]|01)(\d{10})$/, '+52$1')
      // Brazil added a ninth digit by 2016.
      .replace(/^\+550?([1-9]{2})([6-9]\d{7})$/, (_, areaCode, subscriber) => `+55${areaCode}9${subscriber}`)
      // Vietnam shortened its 11-digit numbers in 2018.
      .replace(/^\+840?16([2-9]\d{7})$/, '+843$1')
      .replace(/^\+840?(1\d\d)(\d{7})$/, (match, prefix: string, subscriber: string) =>
        prefix in VIETNAM_MOBILE_PREFIXES ? `+84${VIETNAM_MOBILE_PREFIXES[prefix]}${subscriber}` : match,
      )
  );
}

/** Acceptance needs a number's type right after it validates the number, and parsing costs as much as rendering. */
let lastValidNumber: { phone: string; type: PhoneNumberType | undefined } | undefined;

/** Returns the E.164 form of `digits`, which has only digits and `+`. A number that is valid in `region` takes precedence. */
export function parsePhoneDigits(digits: string, region: string): string | undefined {
  const country = region.toUpperCase();
  const defaultCountry = isSupportedCountry(country) ? country : undefined;
  const parseValidNumber = (text: string): string | undefined => {
    const number = parsePhoneNumberFromString(text, { defaultCountry, extract: false });
    const type = number?.getType();
    if (!number || !(type || number.isValid())) return undefined;
    lastValidNumber = { phone: number.number, type };
    return number.number;
  };
  const number = parseValidNumber(digits);
  if (number) return number;
  const callingCode = defaultCountry ? getCountryCallingCode(defaultCountry) : '';
  // A number that was saved abroad keeps the exit code dialed there. 011 also starts national numbers in some regions.
  const international = digits.replace(new RegExp(`^(?:00|011(?=${callingCode}))`), '+');
  if (international.startsWith('+')) return parseValidNumber(convertObsoleteNumber(international));
  const converted = convertObsoleteNumber(`+${callingCode}${digits}`);
  return callingCode && converted !== `+${callingCode}${digits}` ? parseValidNumber(converted) : undefined;
}

/** Omits the types that may be a mobile phone, such as VoIP and North America's shared ranges. */
const NON_MOBILE_TYPES: Partial<Record<PhoneNumberType, string>> = {
  FIXED_LINE: 'a landline',
  TOLL_FREE: 'a toll-free number',
  PREMIUM_RATE: 'a premium-rate number',
  SHARED_COST: 'a shared-cost number',
  UAN: "a company's access number",
  PAGER: 'a pager',
  VOICEMAIL: 'a voicemail number',
};

/** Returns the kind of an E.164 number that is certainly not mobile, such as "a landline". */
export function describeNonMobileNumber(phone: string): string | undefined {
  const type = lastValidNumber?.phone === phone ? lastValidNumber.type : parsePhoneNumberFromString(phone)?.getType();
  return type && NON_MOBILE_TYPES[type];
}
