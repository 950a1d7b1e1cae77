// The limit: what it costs Node to take the same bytes from one socket and give them to another, unread.
import { connect } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { fail, job, serve } from './control.mjs';

const dial = (port) => connect({ host: '127.0.0.1', port, noDelay: true });

pipeline(dial(job.input), dial(job.output)).catch(fail);
await serve();
