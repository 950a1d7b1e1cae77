import { Journal } from '../../../src/stores/state/journal.js';
import { memoryBackend } from '../../../src/stores/state/memory-backend.js';

/** No time passes for the checker, so it sees the state just as a write has left it. */
const NO_TIMER = { cancel() {} };
const STILL_CLOCK = { now: () => 0, after: () => NO_TIMER, nextTurn: () => NO_TIMER };

/** Where the real journal keeps its bytes. Replicas reach it through the weather. */
export class SimulatedBackend {
  readonly #bytes = memoryBackend();
  readonly #reader = new Journal(this.#bytes, STILL_CLOCK);

  constructor(private readonly world) {}

  clientFor(replica) {
    const ask = (serve) => this.world.weather.request('store', replica, serve);
    return {
      units: () => ask(() => this.#bytes.units()),
      shelf: (unit) => {
        const shelf = this.#bytes.shelf(unit);
        const swapHead = async (bytes, tag) => {
          const written = await shelf.swapHead(bytes, tag);
          if (written) await this.#inspect(unit, replica);
          return written;
        };
        const requests = Object.entries({ ...shelf, swapHead }).map(([name, serve]) => [
          name,
          (...args) => ask(() => serve(...args)),
        ]);
        return { ...Object.fromEntries(requests), placeOf: shelf.placeOf };
      },
    };
  }

  /** Shows the checker what the next owner would load. */
  async #inspect(unit, replica) {
    const { checker } = this.world;
    try {
      const stored = await this.#reader.read(unit);
      const actors = [];
      for await (const block of stored.actors()) actors.push(...block);
      checker.stored(unit, stored.header, actors, replica);
    } catch (error) {
      // Thrown, it would pass for a failed request.
      checker.require(false, 'state can be loaded', () => error.stack);
    }
  }
}
