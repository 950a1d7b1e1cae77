// Sends to a hub over one connection that all lanes share, with a link for each partition that is sent to by id.
import { randomUUID } from 'node:crypto';
import type { Sender, Session } from 'rhea';
import type { Connection } from '../../azure/connection.js';
import { diagnose } from '../../azure/diagnosis/hub.js';
import type { Cancellation } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';
import { BufferPool } from '../buffer-pool.js';
import type { Producer } from '../producer.js';
import { Attachment } from './attachment.js';
import { AmqpBatch } from './batch.js';
import { createConnector, type HubConnection } from './connection.js';
import { Outbox } from './outbox.js';

/** For a token or an attach, which may queue behind large sends. A send itself lasts until its signal aborts. */
const TIMEOUT_MS = 60_000;
/** The least that any tier takes, for a hub whose link names no limit. */
const FALLBACK_MAX_BYTES = 262_144;
const GIVEN_UP = 'The connection was replaced, because a send on it timed out or was given up.';

type Work<R> = (connection: HubConnection) => Promise<R>;

export function createAmqpProducer(settings: Connection): Producer {
  const connector = createConnector(settings, TIMEOUT_MS);
  /** By partition id. The link with none is the one that the service routes from. */
  const links = new Map<string | undefined, SendLink>();
  const buffers = new BufferPool();

  function linkTo(connection: HubConnection, partitionId: string | undefined): SendLink {
    let link = links.get(partitionId);
    if (link === undefined || link.attachment.ended.aborted) {
      const { eventHub } = settings;
      const address = partitionId === undefined ? eventHub : `${eventHub}/Partitions/${partitionId}`;
      link = new SendLink(connection, address, buffers);
      links.set(partitionId, link);
    }
    return link;
  }

  /**
   * Work that is given up on may still be queued in the socket, or behind a link with no credit, and would go out late
   * and hold its buffer until then. Nothing takes it back but dropping the connection.
   */
  async function attempt<R>(signal: Cancellation, work: Work<R>, partitionId?: string): Promise<R> {
    signal.throwIfAborted();
    const connection = connector.connect();
    const giveUp = (): void => connection.lose(new RxhubError('connection-replaced', GIVEN_UP, { kind: 'weather' }));
    signal.addEventListener('abort', giveUp);
    try {
      return await work(connection);
    } catch (error) {
      connection.review(error);
      throw diagnose(error, { connection: settings, action: 'send', partitionId });
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  return {
    open: (signal) => attempt(signal, (connection) => linkTo(connection, undefined).maxBytes()),
    partitionIds: (signal) => attempt(signal, async (connection) => (await connection.askHub()).partitionIds),
    begin({ partitionId, partitionKey }, maxBytes) {
      const batch = new AmqpBatch(partitionKey, maxBytes);
      const publish: Work<void> = (connection) => linkTo(connection, partitionId).send(batch);
      return Object.assign(batch, { send: (signal: Cancellation) => attempt(signal, publish, partitionId) });
    },
    close: () => connector.close(),
  };
}

/** Its sends fail when it ends, and no others do. */
class SendLink {
  readonly attachment: Attachment<Sender>;
  #outbox: Outbox | undefined;

  constructor(
    private readonly connection: HubConnection,
    address: string,
    private readonly buffers: BufferPool,
  ) {
    this.attachment = new Attachment(connection, address, (session) => attach(session, address));
  }

  async maxBytes(): Promise<number> {
    return Number((await this.attachment.opened).max_message_size) || FALLBACK_MAX_BYTES;
  }

  send(batch: AmqpBatch): Promise<void> {
    if (this.#outbox) return this.#outbox.send(batch);
    const { opened, ended } = this.attachment;
    return opened.then((sender) => {
      this.#outbox ??= new Outbox(sender, this.connection.writeFrame, this.buffers, ended);
      return this.#outbox.send(batch);
    });
  }
}

/** The same attach as the SDK's, field for field. */
function attach(session: Session, address: string): Sender {
  return session.attach_sender({
    name: address,
    source: randomUUID(),
    target: { address },
    desired_capabilities: ['com.microsoft:georeplication'],
  });
}
