// Prints each record of the Azure envelopes in a file. With a second path, it writes them there.
import { asLines, convert } from './files.mjs';

const [from, to = process.stdout] = process.argv.slice(2);
await convert(from, to, (values) => asLines(values.flatMap((value) => value.records ?? value)));
