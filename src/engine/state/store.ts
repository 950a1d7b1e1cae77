// What is stored of actors, and what the engine needs from a place that stores it.
// Every failure is a diagnosed RxhubError, and nothing here retries: the caller does, visibly.
import type { Position } from '../tracking/delivery.js';

export type StateScope = 'hub' | 'partition';

/** The name of the one unit of a group in hub scope. In partition scope, each unit has its partition's id. */
export const WHOLE_HUB = 'hub';

/** One actor. */
export interface StoredActor {
  /** The name of its step. */
  readonly step: string;
  readonly key: string;
  /** Encoded, on one line. In a commit, undefined says that the actor is gone. */
  readonly state: string | undefined;
  readonly timers: readonly (readonly [name: string, dueAt: number])[];
}

export interface StoredStep {
  readonly name: string;
  readonly kind: 'actor' | 'timeWindow' | 'distinctValue';
  /** The settings under which its actors mean what they do, such as a window's size. */
  readonly shape: Readonly<Record<string, string | number>>;
  /** The user's own. */
  readonly version: number;
  /** The time of its latest record or timer. */
  readonly clock?: number | undefined;
  /** The time of the last result that a timer gave. */
  readonly closedThrough?: number | undefined;
}

export interface StoredPosition extends Partial<Position> {
  readonly partitionId: string;
  readonly hubCreatedBy?: number | undefined;
  /** The highest sequence number that it ever had. A checkpoint past this was written by someone else. */
  readonly furthest: number;
}

/** All that a commit holds besides actors. It is plain JSON, and small. */
export interface StateHeader {
  /** The log's clock. */
  readonly clock?: number | undefined;
  /** That of the positions, whose offsets mean nothing over another. */
  readonly protocol?: string | undefined;
  readonly positions: readonly StoredPosition[];
  readonly steps: readonly StoredStep[];
}

/** One unit's state, as its last commit left it. */
export interface StoredState {
  /** The file or blob, for messages. It holds no secret. */
  readonly place: string;
  /** Undefined if nothing was ever committed. */
  readonly header: StateHeader | undefined;
  /**
   * Each actor that exists, once, in arrays that take a few milliseconds to make. Their strings keep nothing else
   * alive. After a rejection that is weather, open the unit again.
   */
  actors(): AsyncIterable<readonly StoredActor[]>;
}

/** One owner's right to commit a unit. The next owner's fence voids it, and nothing renews it. */
export interface StateFence extends StoredState {
  /** The least time between routine commits, where the store cannot bear many. */
  readonly minIntervalMs?: number | undefined;
  /**
   * Stores the header and the changes together, or neither. Of two changes to one actor the later counts.
   *
   * One call at a time. After a rejection the next call repeats those changes, perhaps with later ones behind them. A
   * code of `partition-stolen` says that the fence is void.
   */
  commit(header: StateHeader, changes: readonly StoredActor[]): Promise<void>;
  /** Ends any work in the background. Never rejects, and never waits long. */
  close(): Promise<void>;
}

/** One consumer group's state. */
export interface StateStore {
  /** Those that have a commit. */
  units(): Promise<string[]>;
  /** Writes nothing, and disturbs no owner. */
  read(unit: string): Promise<StoredState>;
  /**
   * Voids every earlier fence, and only then reads. What is damaged or too new is left as it is.
   *
   * @param requireOwnership Rejects unless the unit is still ours. Asked between reading the fence and replacing it, so
   * that a former owner who wakes from a pause cannot void its successor's.
   */
  fence(unit: string, requireOwnership: () => Promise<void>): Promise<StateFence>;
}
