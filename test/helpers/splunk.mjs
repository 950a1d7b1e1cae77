// A stand-in for Splunk's HTTP Event Collector, written from its public description.
import { startHttpServer } from './http-server.mjs';

const reply = (status, code, text, more = {}) => ({ status, body: { text, code, ...more } });

/**
 * `events` grows by each event's envelope. With `useAck` the token has indexer acknowledgement on, and events are indexed
 * only when a poll finds `isIndexing` true. `keepsEarlier` says whether the events before a bad one are stored, which
 * Splunk does not document. `isBad` makes more events bad.
 */
export async function startSplunk({
  token = '11111111-2222-3333-4444-555555555555',
  indexes = undefined,
  useAck = false,
  keepsEarlier = true,
  isBad = (_envelope) => false,
  ...listening
} = {}) {
  const events = [];
  const unindexed = new Map();
  let nextId = 0;

  function faultOf(envelope) {
    if (envelope === undefined || isBad(envelope)) return [6, 'Invalid data format'];
    if (envelope.event === undefined) return [12, 'Event field is required'];
    if (envelope.event === '') return [13, 'Event field cannot be blank'];
    if (indexes && envelope.index !== undefined && !indexes.includes(envelope.index)) return [7, 'Incorrect index'];
    return undefined;
  }

  function collect(text, channel) {
    if (text.trim() === '') return reply(400, 5, 'No data');
    const envelopes = text.trim().split('\n').map(parsed);
    const bad = envelopes.findIndex(faultOf);
    if (bad >= 0) {
      if (keepsEarlier) events.push(...envelopes.slice(0, bad));
      return reply(400, ...faultOf(envelopes[bad]), { 'invalid-event-number': bad });
    }
    if (useAck) unindexed.set(`${channel} ${nextId}`, envelopes);
    else events.push(...envelopes);
    return reply(200, 0, 'Success', useAck ? { ackId: nextId++ } : {});
  }

  function acknowledge(id, channel) {
    const envelopes = splunk.isIndexing && unindexed.get(`${channel} ${id}`);
    if (envelopes) events.push(...envelopes);
    return Boolean(envelopes) && unindexed.delete(`${channel} ${id}`);
  }

  function answer({ url, headers, text }) {
    const { authorization, 'x-splunk-request-channel': channel } = headers;
    const [, endpoint] = /^\/services\/collector\/(event|ack)$/.exec(url) ?? [];
    if (!endpoint) return reply(404, 404, 'The requested URL was not found on this server.');
    if (!authorization) return reply(401, 2, 'Token is required');
    if (authorization !== `Splunk ${token}`) return reply(403, 4, 'Invalid token');
    if (useAck && !channel) return reply(400, 10, 'Data channel is missing');
    if (endpoint === 'event') return collect(text, channel);
    if (!useAck) return reply(400, 14, 'ACK is disabled');
    return { body: { acks: Object.fromEntries(JSON.parse(text).acks.map((id) => [id, acknowledge(id, channel)])) } };
  }

  const splunk = { ...(await startHttpServer(answer, listening)), token, events, isIndexing: true };
  return splunk;
}

function parsed(line) {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
