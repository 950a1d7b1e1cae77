// The name of the index that a record goes to.
import type { z } from 'zod';
import type { Origin } from '../../engine/tracking/delivery.js';
import { compileTemplate, type Template, templateSchema } from '../../records/template.js';
import { unencodable } from '../../records/values.js';

const MAX_NAME_BYTES = 255;
const BLANK_RECORD = { value: {}, key: undefined, origin: { enqueuedTime: new Date(0) } as Origin };

export const indexSchema: z.ZodString = templateSchema
  // A name that began with a field could be that of any index.
  .regex(/^[\p{L}\p{N}]/u, { error: 'must start with a letter or a digit, as in azure-{$.category}.', abort: true })
  .refine(
    (text) => isValidName(compileTemplate(text, () => 'x').render(BLANK_RECORD)),
    `must be in lower case, within ${MAX_NAME_BYTES} bytes, and free of spaces and of \\ / * ? " < > | , # and :`,
  );

/** `text` has passed `indexSchema`. Rendering throws for a record whose fields make the name too long. */
export function indexTemplate(text: string): Template {
  const { isFixed, render } = compileTemplate(text, asOneWord);
  return {
    isFixed,
    render(record) {
      const name = render(record);
      if (Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
      throw unencodable(`Its fields make the index's name longer than ${MAX_NAME_BYTES} bytes.`);
    },
  };
}

/** Hyphens and dots go too: templates and roles tell indices apart by them, as in logs-app-prod. */
function asOneWord(field: string): string {
  return field.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '_');
}

function isValidName(name: string): boolean {
  return name === name.toLowerCase() && !/[\s\\/*?"<>|,#:]/.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES;
}
