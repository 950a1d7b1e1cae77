import type { Typed } from 'rhea';
import type { Refusal } from '../refusal.js';
import { type Attach, errorFields, type Flow } from './frames.js';
import type { Session } from './session.js';

/** A link that a client attached. Whoever serves it either accepts it or closes it. */
export abstract class Link {
  protected state: 'attaching' | 'attached' | 'detached' = 'attaching';
  protected readonly handle: number;
  private readonly cleanUps: (() => void)[] = [];

  constructor(
    readonly session: Session,
    readonly attach: Attach,
  ) {
    this.handle = attach.handle;
  }

  get sourceAddress(): string | undefined {
    return addressOf(this.attach.source);
  }

  get targetAddress(): string | undefined {
    return addressOf(this.attach.target);
  }

  abstract flow(flow: Flow): void;

  desires(capability: string): boolean {
    return [this.attach.desired_capabilities].flat().includes(capability);
  }

  onDetach(cleanUp: () => void): void {
    this.cleanUps.push(cleanUp);
  }

  /** The service refuses a link with an attach that has no source or target, and then a detach. */
  close(refusal: Refusal): void {
    if (this.state === 'attaching') this.answer({ source: undefined, target: undefined });
    if (this.release()) this.session.send('detach', { handle: this.handle, closed: true, error: errorFields(refusal) });
  }

  /** False if it was detached already. */
  release(): boolean {
    if (this.state === 'detached') return false;
    this.state = 'detached';
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
    return true;
  }

  protected answer(fields: object): void {
    const { name, handle, role, source, target } = this.attach;
    this.state = 'attached';
    this.session.send('attach', {
      name,
      handle,
      role: !role,
      snd_settle_mode: role ? SETTLED : (this.attach.snd_settle_mode ?? MIXED),
      rcv_settle_mode: 0,
      source,
      target,
      initial_delivery_count: role ? 0 : undefined,
      properties: {},
      ...fields,
    });
  }
}

const SETTLED = 1;
const MIXED = 2;

function addressOf(terminus: Typed | undefined): string | undefined {
  return terminus?.value?.[0]?.value?.toString();
}
