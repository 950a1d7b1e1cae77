import { HEAD, type Shelf, type StateBackend, type TaggedBytes } from './backend.js';

export function memoryBackend(): StateBackend {
  const shelves = new Map<string, Shelf>();
  return {
    units: async () => [...shelves.keys()],
    shelf(unit) {
      const shelf = shelves.get(unit) ?? memoryShelf(unit);
      shelves.set(unit, shelf);
      return shelf;
    },
  };
}

function memoryShelf(unit: string): Shelf {
  const objects = new Map<string, Buffer>();
  let head: TaggedBytes | undefined;
  let swapCount = 0;
  return {
    placeOf: (name) => (name === HEAD ? `memory (${unit})` : `memory (${unit}/${name})`),
    readHead: async () => head,
    async swapHead(bytes, tag) {
      if (head?.tag !== tag) return undefined;
      head = { bytes, tag: String(++swapCount) };
      return head.tag;
    },
    list: async () => [...objects.keys()],
    read: async (name) => objects.get(name),
    create: async (name, bytes) => void objects.set(name, bytes),
    delete: async (name) => void objects.delete(name),
  };
}
