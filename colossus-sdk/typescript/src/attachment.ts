import type * as inputs from "./generated/inputs.js";

/** A file for a model: a text, a PDF, or a PNG, JPEG or WebP image. */
export interface Attachment {
  name: string;
  content: string | Uint8Array;
}

export function sentAttachment({ name, content }: Attachment): inputs.SentAttachment {
  if (typeof content === "string") return { name, text: content };
  return { name, base64: Buffer.from(content).toString("base64") };
}
