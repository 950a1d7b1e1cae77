import { writeFileSync } from 'node:fs';
import { publishedSchema } from './published-schema.mjs';

writeFileSync(new URL('../../docs/config.schema.json', import.meta.url), JSON.stringify(publishedSchema()));
