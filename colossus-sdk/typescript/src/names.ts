// This package's own options are in camel case, and the operations' fields in snake case.

type CamelCase<Name> = Name extends `${infer First}_${infer Rest}`
  ? `${First}${Capitalize<CamelCase<Rest>>}`
  : Name;

/** The same fields under names in camel case. What they hold is as it was. */
export type CamelFields<Fields> = { [Name in keyof Fields as CamelCase<Name>]: Fields[Name] };

export function snakeFields(options: object): Record<string, unknown> {
  const entries = Object.entries(options).map(([name, value]: [string, unknown]) => [
    name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
    value,
  ]);
  return Object.fromEntries(entries) as Record<string, unknown>;
}
