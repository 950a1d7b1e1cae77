export interface OutgoingEvent {
  body: string | Buffer;
  /** The suite sends only text. */
  properties?: Record<string, string>;
}

/** A hub as the source suite sees it. Events are put in by a writer that is not rxhub. */
export interface SourceHub {
  /**
   * What `fromEventHubs` needs to read it: protocol, connection, `eventHub`, and a group or `checkpoints` that no other
   * test uses. A second source made from the same options resumes where the first left off.
   */
  options: Record<string, unknown> & { eventHub: string };
  /** Resolves once they are stored, in order, however many there are. */
  publish(partitionId: string, events: OutgoingEvent[]): Promise<void>;
  /** Stores one event under a partition key, on any partition. */
  publishKeyed(partitionKey: string, event: OutgoingEvent): Promise<void>;
  /** Resolves once it takes events. */
  addPartition(): Promise<void>;
  /** Cuts every socket of the readers, without a goodbye. New ones are accepted at once. */
  dropConnections(): void | Promise<void>;
}

export interface SourceHarness {
  /** Makes an empty hub that lasts until the test ends. */
  createHub(partitionCount: number): Promise<SourceHub>;
}
