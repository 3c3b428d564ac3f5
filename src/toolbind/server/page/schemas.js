// Reading JSON Schemas.

import { isRecord } from "./values.js";

const MAX_DEPTH = 4;
const SAMPLES = { string: "…", integer: 0, number: 0, boolean: false };

/** With what its `$ref` points to in place. */
export function resolved(schema, root) {
  if (!isRecord(schema)) return {};
  if (typeof schema.$ref !== "string" || !schema.$ref.startsWith("#/")) return schema;
  const target = schema.$ref
    .split("/")
    .slice(1)
    .reduce((parent, step) => parent?.[step], root);
  return isRecord(target) ? { ...target, ...schema } : schema;
}

/** A value of the schema's shape, as a hint of what to type. */
export function sampleOf(given, root = given, depth = 0) {
  const schema = resolved(given, root);
  const arm = (schema.anyOf ?? schema.oneOf)?.find((each) => each.type !== "null");
  if (depth > MAX_DEPTH) return null;
  if (arm) return sampleOf(arm, root, depth + 1);
  if (schema.enum || "const" in schema) return schema.enum?.[0] ?? schema.const;
  if (schema.type === "array") return [sampleOf(schema.items, root, depth + 1)].filter((item) => item !== null);
  if (schema.type !== "object") return SAMPLES[schema.type] ?? null;
  const properties = Object.entries(schema.properties ?? {});
  return Object.fromEntries(properties.map(([name, field]) => [name, sampleOf(field, root, depth + 1)]));
}
