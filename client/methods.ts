// Derives the client's method signatures from the types generated from the OpenAPI document.
import type { OPERATIONS } from './generated/operations.ts';
import type { operations } from './generated/types.ts';
import type {
  BinaryFile,
  CallOptions,
  ConditionalOptions,
  CsvFile,
  Keyed,
  KeyedOptions,
  Versioned,
  XlsxFile,
} from './types.ts';

type OperationName = keyof typeof OPERATIONS;

/** `unknown` is the identity of `&`, so an operation with no parameters in `Location` adds no fields. */
type ParameterFields<Name extends OperationName, Location extends 'path' | 'query'> = [
  NonNullable<operations[Name]['parameters'][Location]>,
] extends [never]
  ? unknown
  : NonNullable<operations[Name]['parameters'][Location]>;

type RequestBody<Content> =
  | Content['application/json' & keyof Content]
  | ('text/csv' extends keyof Content ? CsvFile | XlsxFile : never)
  | ('application/octet-stream' extends keyof Content ? BinaryFile : never);

type BodyField<Operation> = Operation extends { requestBody: { content: infer Content } }
  ? { body: RequestBody<Content> }
  : Operation extends { requestBody?: never }
    ? unknown
    : Operation extends { requestBody?: { content: infer Content } }
      ? { body?: RequestBody<Content> }
      : never;

type InputFields<Name extends OperationName> = ParameterFields<Name, 'path'> &
  ParameterFields<Name, 'query'> &
  BodyField<operations[Name]>;

type Input<Name extends OperationName> = unknown extends InputFields<Name> ? Record<string, never> : InputFields<Name>;

type JsonResponse<Responses> = Responses extends { content: { 'application/json': infer Body } } ? Body : never;

type Output<Name extends OperationName> = {
  json: JsonResponse<operations[Name]['responses'][keyof operations[Name]['responses']]>;
  stream: Response;
  // biome-ignore lint/suspicious/noConfusingVoidType: it becomes Promise<void>
  none: void;
}[(typeof OPERATIONS)[Name]['responseType']];

/** `input` is optional if none of its fields is required. */
type Signature<MethodInput, Options, Result> =
  Record<never, never> extends MethodInput
    ? (input?: MethodInput, options?: Options) => Promise<Result>
    : (input: MethodInput, options?: Options) => Promise<Result>;

/** One method per authenticated API operation, named by its `operationId`. */
export type Operations = {
  -readonly [Name in keyof typeof OPERATIONS]: (typeof OPERATIONS)[Name] extends { idempotencyKey: string }
    ? Signature<Input<Name>, KeyedOptions, Keyed<Output<Name>>>
    : Signature<
        Input<Name>,
        (typeof OPERATIONS)[Name] extends { acceptsPrecondition: true } ? ConditionalOptions : CallOptions,
        (typeof OPERATIONS)[Name] extends { returnsEtag: true } ? Versioned<Output<Name>> : Output<Name>
      >;
};
