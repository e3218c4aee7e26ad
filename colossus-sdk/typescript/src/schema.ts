// The parts of Standard Schema (standardschema.dev) that tools and typed answers use.

import { ColossusError } from "./errors.js";
import type * as types from "./generated/types.js";

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

type Validated<Value> =
  | { readonly value: Value; readonly issues?: undefined }
  | { readonly issues: ReadonlyArray<Issue> };

/** A schema that can also give its JSON Schema, as those of zod 4.2 and ArkType do. */
export interface Schema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validated<Value> | Promise<Validated<Value>>;
    readonly jsonSchema: {
      readonly input: (options: { readonly target: "draft-2020-12" }) => Record<string, unknown>;
    };
  };
}

/** `subject` names the schema in an error. */
export function jsonSchemaOf(schema: Schema, subject: string): Record<string, unknown> {
  const fault = `${subject} cannot be written as a JSON Schema`;
  const converter = schema["~standard"]?.jsonSchema;
  if (!converter) {
    const remedy = "use zod 4.2 or later, or for Valibot its toStandardJsonSchema";
    throw new ColossusError("invalid_input", fault, remedy);
  }
  try {
    const converted = { ...converter.input({ target: "draft-2020-12" }) };
    // Every byte is paid for on every turn.
    delete converted["$schema"];
    return converted;
  } catch (cause) {
    const remedy = "use only types that JSON has";
    throw new ColossusError("invalid_input", `${fault} (${String(cause)})`, remedy, { cause });
  }
}

/** Checks a value. The error has this kind, and starts with `fault`. */
export async function parse<Value>(
  schema: Schema<Value>,
  value: unknown,
  kind: types.ErrorKind,
  fault: string,
): Promise<Value> {
  const validated = await schema["~standard"].validate(value);
  if (!validated.issues) return validated.value;
  const issues = validated.issues.map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === "object" ? part.key : part));
    return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
  });
  throw new ColossusError(kind, `${fault}: ${issues.join("; ")}`);
}
