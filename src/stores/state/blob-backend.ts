import type { Container } from '../blob-container.js';
import { type GroupName, namesOf, notesOf } from '../checkpoints.js';
import { HEAD, type Shelf, type StateBackend } from './backend.js';

/** Keeps each unit in `<host>/<hub>/<group>~rxhub/state/<unit>/`, where no processor looks. */
export function blobBackend(container: Container, group: GroupName): StateBackend {
  const folder = `${namesOf(notesOf(group)).join('/').toLowerCase()}/state/`;
  return {
    get minIntervalMs() {
      return container.minIntervalMs;
    },
    units: async () => (await container.list(folder, {})).folders.map((name) => name.slice(0, -1)),
    shelf: (unit) => blobShelf(container, `${folder}${unit}/`),
  };
}

function blobShelf(container: Container, folder: string): Shelf {
  return {
    placeOf: (name) => `${container.address}/${folder}${name}`,
    async readHead() {
      const blob = await container.download(folder + HEAD);
      return blob && { bytes: blob.bytes, tag: blob.etag ?? '' };
    },
    swapHead: async (bytes, tag) => (await container.uploadIf(folder + HEAD, bytes, tag))?.etag,
    list: async () => (await container.list(folder, {})).blobs.map(({ name }) => name).filter((name) => name !== HEAD),
    read: async (name) => (await container.download(folder + name))?.bytes,
    // If it is there, the SDK has sent it twice.
    create: async (name, bytes) => void (await container.uploadIf(folder + name, bytes, undefined)),
    delete: (name) => container.delete(folder + name),
  };
}
