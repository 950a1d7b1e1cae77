import type { Duplex } from 'node:stream';
import { Access, hubNameIn, pathOf, verifyToken } from './access.js';
import { Connection } from './amqp/connection.js';
import { type ClientLink, IncomingLink, OutgoingLink } from './amqp/links.js';
import type { EventHub } from './event-hub.js';
import { type Request, RequestNode, readProperties } from './management.js';
import { type Namespace, refusalFor } from './namespace.js';
import { Reader } from './reader.js';
import { entityDisabled, notFound, Refusal } from './refusal.js';
import { Writer } from './writer.js';

const MANAGEMENT = /^([^/]+\/)?\$management$/i;
const READ_ADDRESS = /^[^/]+\/ConsumerGroups\/([^/]+)\/Partitions\/([^/]+)$/i;
const SEND_ADDRESS = /^[^/]+(?:\/Partitions\/([^/]+))?$/i;

/** One connected client: its tokens, and what each address that it attaches to leads to. */
export class Client {
  readonly connection: Connection;
  readonly access: Access = new Access();
  readonly cbs: RequestNode = new RequestNode('put-token', 202, (request) => this.putToken(request));
  private readonly management = new RequestNode('READ', 200, (request) => readProperties(request, this.namespace));

  constructor(
    socket: Duplex,
    private readonly namespace: Namespace,
  ) {
    this.connection = new Connection(socket, (link) => this.serve(link));
    namespace.stats.connections++;
    socket.on('close', () => this.access.close());
  }

  private serve(link: ClientLink): void {
    const path = pathOf((link instanceof OutgoingLink ? link.sourceAddress : link.targetAddress) ?? '');
    if (path === '$cbs') this.serveCbs(link);
    else if (MANAGEMENT.test(path)) this.management.serve(link);
    else if (link instanceof OutgoingLink) this.serveReader(link, path);
    else if (link instanceof IncomingLink) this.serveWriter(link, path);
  }

  private serveCbs(link: ClientLink): void {
    const isSecond = this.cbs.links(link instanceof OutgoingLink ? 'replies' : 'requests').length > 0;
    if (isSecond) throw new Refusal('amqp:not-allowed', 'A link to $cbs is already open.');
    this.cbs.serve(link);
  }

  private serveReader(link: OutgoingLink, path: string): void {
    this.access.guard(link, path, 'listen');
    const hub = this.enabledHub(path);
    const [, group, partitionId] = READ_ADDRESS.exec(path) ?? [];
    if (!group || !partitionId || !this.namespace.hasConsumerGroup(group)) throw notFound(path);
    this.detachIfDoomed(new Reader(link, hub, hub.partition(partitionId), group, this.namespace.readers));
  }

  private serveWriter(link: IncomingLink, path: string): void {
    this.access.guard(link, path, 'send');
    const hub = this.enabledHub(path);
    const [address, partitionId] = SEND_ADDRESS.exec(path) ?? [];
    if (address === undefined) throw notFound(path);
    const partition = partitionId === undefined ? undefined : hub.partition(partitionId);
    this.detachIfDoomed(new Writer(link, hub, partition, this.namespace));
  }

  private detachIfDoomed(target: Reader | Writer): void {
    const refusal = refusalFor(target, this.namespace.faults.detachments);
    if (refusal) target.link.close(refusal);
  }

  private enabledHub(path: string): EventHub {
    const hub = this.namespace.hub(hubNameIn(path));
    if ([...this.namespace.faults.disabled].some((fault) => fault.hub === hub)) throw entityDisabled(hub.name);
    return hub;
  }

  private putToken({ body, property }: Request): undefined {
    const path = pathOf(property('name'));
    const grant = verifyToken(body, path, this.namespace);
    if (path !== '' && path !== '$management') this.namespace.hub(hubNameIn(path));
    this.access.add(grant);
    this.namespace.stats.tokens++;
  }
}
