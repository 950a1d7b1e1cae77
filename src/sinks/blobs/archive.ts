import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { ContainerClient } from '@azure/storage-blob';
import { rejectForThrow } from '../../engine/callbacks.js';
import type { SendContext } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { EncodingOptions } from '../../records/encodings/options.js';
import { createStreamEncoder } from '../../records/encodings/stream-encoder.js';
import { compileTemplate, type Template } from '../../records/template.js';
import { hasCode } from '../../support/errors.js';
import { AppendBlob } from './append-blob.js';
import { Folder, type OpenBlob, type Rolling } from './folder.js';
import { blobNamer, escapeField, folderOf, rootOf } from './names.js';

/** Past this many, the folder that was written longest ago is forgotten, and its next record begins a new blob. */
const MAX_FOLDERS = 20_000;
const FOLDERS_AT_ONCE = 64;

export interface Layout extends Rolling {
  readonly path: string;
  readonly encoding: EncodingOptions;
}

/** Deals records out to their folders. It throws what the SDK throws. */
export class Archive {
  readonly #path: Template;
  readonly #nextName: () => string;
  /** The fields of the batch at hand, most of which come again and again. */
  readonly #escaped: Map<string, string> = new Map();
  /** The most recently written is last. */
  readonly #folders: Map<string, Folder> = new Map();

  constructor(
    private readonly container: ContainerClient,
    private readonly layout: Layout,
  ) {
    this.#path = compileTemplate(layout.path, (field) => this.#escape(field));
    this.#nextName = blobNamer(layout.encoding);
  }

  /** Appends to a blob that does not exist. That stores nothing, and only one who may append is told that it is missing. */
  async probe(abortSignal: AbortSignal): Promise<void> {
    const blob = this.container.getAppendBlobClient(`${rootOf(this.layout.path)}rxhub-probe-${randomUUID()}`);
    await blob.appendBlock('\n', 1, { abortSignal }).catch((error: unknown) => {
      if (!hasCode(error, 'BlobNotFound')) throw error;
    });
  }

  /** After a failure no more folders are begun, and those under way are waited for, so that they are not repeated. */
  async write(records: readonly Delivery<unknown>[], context: SendContext): Promise<void> {
    // Each request under way listens to it.
    setMaxListeners(0, context.signal);
    const groups = this.#byPath(records);
    const remaining = groups.entries();
    const failures: unknown[] = [];
    const work = async (): Promise<void> => {
      for (const [path, group] of remaining) {
        await this.#folderAt(folderOf(path))
          .write(group, context)
          .catch((error: unknown) => failures.push(error));
        if (failures.length > 0) return;
      }
    };
    await Promise.all(Array.from({ length: Math.min(FOLDERS_AT_ONCE, groups.size) }, work));
    if (failures.length > 0) throw failures[0];
  }

  #byPath(records: readonly Delivery<unknown>[]): Map<string, Delivery<unknown>[]> {
    const groups = new Map<string, Delivery<unknown>[]>();
    for (const record of records) {
      try {
        // The origin is made anew each time that it is asked for, and each placeholder asks.
        const { key, origin, value } = record;
        const path = this.#path.render({ key, origin, value });
        const group = groups.get(path);
        if (group) group.push(record);
        else groups.set(path, [record]);
      } catch (error) {
        rejectForThrow(record, error, 'path');
      }
    }
    this.#escaped.clear();
    return groups;
  }

  #escape(field: string): string {
    let escaped = this.#escaped.get(field);
    if (escaped === undefined) {
      escaped = escapeField(field);
      this.#escaped.set(field, escaped);
    }
    return escaped;
  }

  #folderAt(name: string): Folder {
    const folders = this.#folders;
    const folder = folders.get(name) ?? new Folder(() => this.#begin(name), this.layout);
    folders.delete(name);
    folders.set(name, folder);
    for (const oldest of folders.keys()) {
      if (folders.size <= MAX_FOLDERS) break;
      folders.delete(oldest);
    }
    return folder;
  }

  async #begin(folder: string): Promise<OpenBlob> {
    const { encoding } = this.layout;
    const contentType = encoding.compression === 'gzip' ? 'application/gzip' : 'application/octet-stream';
    const blob = new AppendBlob(this.container, folder + this.#nextName(), contentType);
    return { blob, encoder: await createStreamEncoder(encoding) };
  }
}
