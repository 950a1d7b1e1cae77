import type { EventHub } from './event-hub.js';
import type { Partition } from './partition.js';
import { Refusal } from './refusal.js';

/** What a link reads or writes. A link that lets the hub choose has no partition. */
export interface Target {
  readonly hub: EventHub;
  readonly partition: Partition | undefined;
}

export type Stage = 'store' | 'confirm';

export interface Scoped {
  hits(target: Target): boolean;
}

/** Keeps a send waiting before one of its stages. */
export interface Gate extends Scoped {
  readonly stage: Stage;
  hold(proceed: () => void): void;
}

export interface Rejection extends Scoped {
  next(): Refusal | undefined;
}

export interface Trail extends Scoped {
  /** How many events the next reply leaves out. */
  next(): number;
}

export interface Quota {
  admits(hub: EventHub): boolean;
}

/** The faults in force. Each is a member of a set, so that they overlap freely and end one by one. */
export class ActiveFaults {
  readonly gates: Set<Gate> = new Set();
  readonly rejections: Set<Rejection> = new Set();
  readonly creditStops: Set<Scoped> = new Set();
  readonly trails: Set<Trail> = new Set();
  readonly quotas: Set<Quota> = new Set();
  readonly withdrawals: Set<{ readonly name: string }> = new Set();
  readonly disabled: Set<{ readonly hub: EventHub }> = new Set();

  gatesFor(stage: Stage, target: Target): Gate[] {
    return [...this.gates].filter((gate) => gate.stage === stage && gate.hits(target));
  }

  /** Calls `proceed` once every gate of this stage has let the send through: at once, if there is none. */
  pass(stage: Stage, target: Target, proceed: () => void): void {
    const gates = this.gatesFor(stage, target);
    let closed = gates.length;
    if (closed === 0) proceed();
    for (const gate of gates) gate.hold(() => --closed === 0 && proceed());
  }

  refusalFor(target: Target): Refusal | undefined {
    for (const rejection of this.rejections) {
      const refusal = rejection.hits(target) && rejection.next();
      if (refusal) return refusal;
    }
    return undefined;
  }

  withholdsCreditFrom(target: Target): boolean {
    return [...this.creditStops].some((stop) => stop.hits(target));
  }

  eventsTrailed(target: Target): number {
    return Math.max(0, ...[...this.trails].filter((trail) => trail.hits(target)).map((trail) => trail.next()));
  }

  isWithdrawn(keyOrRole: string): boolean {
    return [...this.withdrawals].some(({ name }) => name === keyOrRole);
  }

  checkEnabled(hub: EventHub): void {
    if ([...this.disabled].some((fault) => fault.hub === hub)) throw entityDisabled(hub);
  }
}

export function entityDisabled({ name }: EventHub): Refusal {
  return new Refusal('com.microsoft:entity-disabled', `Messaging entity '${name}' is currently disabled.`);
}
