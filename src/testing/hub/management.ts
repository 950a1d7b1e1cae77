import rhea from 'rhea';
import { unauthorized, verifyToken } from './access.js';
import { types } from './amqp/internals.js';
import { type ClientLink, IncomingLink, type IncomingMessage, OutgoingLink } from './amqp/links.js';
import { PROPERTIES, readValue, sectionsOf } from './amqp/sections.js';
import type { EventHub } from './event-hub.js';
import type { Namespace } from './namespace.js';
import { lastEnqueued, type Mark, type Partition } from './partition.js';
import { asRefusal, Refusal, serverBusy } from './refusal.js';

const HUB = 'com.microsoft:eventhub';
const PARTITION = 'com.microsoft:partition';
const STRING_TYPE_CODE = 0xa1;
const MAX_REQUEST_BYTES = 64 * 1024;
const MAX_WAITING_REPLIES = 10_000;

/** Answers a READ. Types are spelt out, because the Java and Go SDKs check them. */
export function readProperties({ property }: Request, namespace: Namespace): object {
  const name = property('name');
  const grant = verifyToken(property('security_token'), `${name}/$management`, namespace);
  const hub = namespace.hub(name);
  if (grant.rights().length === 0) throw unauthorized({ path: name, right: 'listen' });
  const type = property('type');
  if (type !== HUB && type !== PARTITION) throw new Refusal('amqp:not-allowed', `Unknown entity type '${type}'.`);
  const { faults, stats } = namespace;
  stats.managementCalls++;
  if (![...faults.quotas].every((admits) => admits(hub))) {
    stats.refusedManagementCalls++;
    throw serverBusy();
  }
  const partition = type === PARTITION ? hub.partition(property('partition')) : undefined;
  const properties = partition
    ? partitionProperties(partition, partition.lastBut(faults.eventsTrailed({ hub, partition })))
    : hubProperties(hub);
  return { name: hub.name, type, ...properties };
}

function hubProperties({ createdAtMs, partitions, isGeoReplicated }: EventHub): object {
  const ids = partitions.map(({ id }) => id);
  return {
    created_at: types.wrap_timestamp(createdAtMs),
    partition_count: types.wrap_int(ids.length),
    partition_ids: types.wrap_array(ids, STRING_TYPE_CODE, undefined),
    georeplication_factor: types.wrap_int(isGeoReplicated ? 2 : 1),
  };
}

function partitionProperties(partition: Partition, last: Mark): object {
  const { id, begin } = partition;
  const end = last.sequenceNumber + 1;
  return {
    partition: id,
    begin_sequence_number: types.wrap_long(end === 0 ? -1 : begin),
    ...lastEnqueued(partition, last),
    is_partition_empty: begin === end,
  };
}

export interface Request {
  readonly body: string;
  /** An application property, as text whether it was sent as a string or as binary. */
  property(name: string): string;
}

/** A node that answers requests, as `$cbs` and `$management` do, on one connection. */
export class RequestNode {
  /** Replies wait here for credit: the Java SDK grants one at a time. */
  private readonly replyLinks = new Map<OutgoingLink, Buffer[]>();
  private readonly requestLinks = new Set<IncomingLink>();

  /** `answer` gives the reply's body, or throws a `Refusal` to reply with an error. */
  constructor(
    private readonly operation: string,
    private readonly successCode: number,
    private readonly answer: (request: Request) => object | undefined,
  ) {}

  links(side: 'requests' | 'replies'): ClientLink[] {
    return side === 'requests' ? [...this.requestLinks] : [...this.replyLinks.keys()];
  }

  serve(link: ClientLink): void {
    if (link instanceof OutgoingLink) {
      const replies: Buffer[] = [];
      this.replyLinks.set(link, replies);
      link.onDetach(() => this.replyLinks.delete(link));
      link.accept(() => replies.shift());
    } else if (link instanceof IncomingLink) {
      this.requestLinks.add(link);
      link.onDetach(() => this.requestLinks.delete(link));
      link.accept({ maxMessageBytes: MAX_REQUEST_BYTES, receive: (message) => this.receive(link, message) });
    }
  }

  private receive(from: IncomingLink, { bytes, settle }: IncomingMessage): void {
    const properties = sectionsOf(bytes).find(({ code }) => code === PROPERTIES);
    // Left as it was typed, since a uuid would go back as binary.
    const messageId = properties && readValue(bytes, properties.valueStart).value[0];
    const { body, reply_to, application_properties } = rhea.message.decode(bytes);
    const request: Request = { body: String(body), property: (name) => String(application_properties?.[name] ?? '') };
    if (request.property('operation') !== this.operation) {
      throw new Refusal('amqp:not-allowed', `This node has only the operation ${this.operation}.`);
    }
    const [link, replies] = this.replyRoute(from, reply_to);
    if (replies.length >= MAX_WAITING_REPLIES) throw new Refusal('amqp:resource-limit-exceeded', 'Replies are unread.');
    replies.push(rhea.message.encode({ correlation_id: messageId, ...this.reply(request) }));
    settle();
    link.wake();
  }

  private reply(request: Request): { body: unknown; application_properties: object } {
    const status = (code: number, description: string): object => ({
      'status-code': types.wrap_int(code),
      'status-description': description,
    });
    try {
      return { body: this.answer(request), application_properties: status(this.successCode, 'OK') };
    } catch (error) {
      const { statusCode, message, condition } = asRefusal(error);
      const properties = { ...status(statusCode, message), 'error-condition': types.wrap_symbol(condition) };
      return { body: undefined, application_properties: properties };
    }
  }

  /** SDKs name the reply link by its target, by its name, or not at all. */
  private replyRoute(from: IncomingLink, replyTo: string | undefined): [OutgoingLink, Buffer[]] {
    const routes = [...this.replyLinks];
    const route =
      routes.find(([link]) => replyTo !== undefined && link.targetAddress === replyTo) ??
      routes.find(([link]) => link.attach.name === replyTo) ??
      routes.find(([link]) => link.session === from.session);
    if (route === undefined) throw new Refusal('amqp:precondition-failed', 'No link is attached for the reply.');
    return route;
  }
}
