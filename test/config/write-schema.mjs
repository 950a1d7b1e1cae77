import { writeFileSync } from 'node:fs';
import { publishedSchema } from '../../dist/config/json-schema.js';

writeFileSync(new URL('../../docs/config.schema.json', import.meta.url), JSON.stringify(publishedSchema()));
