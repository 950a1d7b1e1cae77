// A rerun writes to the file that its sink names only while nobody else wants it. The live pipeline may be restarting,
// or between two scheduled runs, and must not fail when it comes back.
import type { Encodable } from '../../records/encodings/stream-encoder.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import { tryLockName, type Unlock } from '../../support/lock.js';
import { Turns } from '../../support/turns.js';
import type { OutputPath } from './output-path.js';

export type Output = Pick<OutputPath, 'append' | 'close'>;

const loanOf = (path: string): string => `borrowed:${path}`;

export class BorrowedPath implements Output {
  readonly #turns = new Turns();
  #endLoan: Unlock | undefined;
  #isGivenBack: boolean = false;
  #own: Output | undefined;

  /** @param createOwn Gives the file that takes the records once `usual` is another's. */
  constructor(
    private readonly path: string,
    private readonly usual: Output,
    private readonly createOwn: () => Output,
  ) {}

  append(records: readonly Encodable[]): Promise<void> {
    return this.#turns.take(async () => {
      if (!this.#isGivenBack && (await this.#tryUsual(records))) return;
      await this.#giveBack();
      this.#own ??= this.createOwn();
      await this.#own.append(records);
    });
  }

  close(): Promise<void> {
    return this.#turns.take(() => this.#giveBack().finally(() => this.#own?.close()));
  }

  async #tryUsual(records: readonly Encodable[]): Promise<boolean> {
    // Every batch is on disk already, so a failure to close loses nothing.
    const onWanted = (): void => void this.#turns.take(() => this.#giveBack()).catch(() => {});
    this.#endLoan ??= await tryLockName(loanOf(this.path), onWanted);
    return this.#endLoan !== undefined && tryAppend(this.usual, records);
  }

  async #giveBack(): Promise<void> {
    if (this.#isGivenBack) return;
    this.#isGivenBack = true;
    await this.usual.close().finally(this.#endLoan);
  }
}

/** Asks a rerun that has borrowed the file to give it back. */
export function reclaiming(path: string, output: Output): Output {
  return {
    async append(records) {
      if (await tryAppend(output, records)) return;
      const unlock = await tryLockName(loanOf(path));
      if (!unlock) throw new RxhubError('file-in-use', `A rerun is giving up ${path}.`, { kind: 'weather' });
      await unlock();
      // A loan may have ended just now.
      await output.append(records);
    },
    close: () => output.close(),
  };
}

/** False if another process has the file. */
function tryAppend(output: Output, records: readonly Encodable[]): Promise<boolean> {
  return output.append(records).then(
    () => true,
    (error: unknown) => (hasCode(error, 'file-in-use') ? false : Promise.reject(error)),
  );
}
