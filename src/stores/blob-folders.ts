import type { OperationOptions } from '@azure/event-hubs';
import type { BlobRecord, Container } from './blob-container.js';
import type { GroupName } from './group-name.js';

/** How soon a processor that starts under another spelling is noticed. Each search costs three listings. */
const SEARCH_INTERVAL_MS = 30_000;

export interface GroupRecord extends BlobRecord {
  /** The group's folder, in the spelling that holds this record. */
  readonly folder: string;
}

/**
 * One consumer group's folders. The JavaScript, .NET and Python SDKs write `host/hub/group/` in lower case, while Java
 * and Go keep what their user typed, so there may be several. A partition's newest record counts, and we write beside
 * its ownership record: that is where its other readers look.
 */
export class BlobFolders {
  readonly #container: Container;
  readonly #segments: readonly string[];
  readonly #homes: Map<string, string> = new Map();
  readonly #lowerCase: string;
  #usualHome: string;
  #otherSpellings: readonly string[] = [];
  #searchedAt: number = Number.NEGATIVE_INFINITY;

  constructor(container: Container, { fullyQualifiedNamespace, eventHubName, consumerGroup }: GroupName) {
    this.#container = container;
    this.#segments = [fullyQualifiedNamespace, eventHubName, consumerGroup].map((name) => `${name.toLowerCase()}/`);
    this.#lowerCase = this.#segments.join('');
    this.#usualHome = this.#lowerCase;
  }

  /** The newest blob of each name in `subfolder`, oldest first. */
  async list(subfolder: string, options: OperationOptions): Promise<GroupRecord[]> {
    if (Date.now() - this.#searchedAt > SEARCH_INTERVAL_MS) await this.#search(options);
    const listings = [...this.#otherSpellings, this.#lowerCase].map(async (folder) => {
      const { blobs } = await this.#container.list(folder + subfolder, options);
      return blobs.map((blob) => ({ ...blob, folder }));
    });
    const records = (await Promise.all(listings)).flat().sort(byAge);
    return [...new Map(records.map((record) => [record.name, record])).values()].sort(byAge);
  }

  /** Takes the ownership records as `list` gave them. */
  follow(ownerships: readonly GroupRecord[]): void {
    for (const { name, folder } of ownerships) this.#homes.set(name, folder);
    this.#usualHome = ownerships.at(-1)?.folder ?? this.#lowerCase;
  }

  homeOf(partitionId: string): string {
    return this.#homes.get(partitionId) ?? this.#usualHome;
  }

  /** A listing's prefix is case-sensitive, so this walks down a level at a time. */
  async #search(options: OperationOptions): Promise<void> {
    let found = [''];
    for (const segment of this.#segments) {
      const levels = found.map(async (parent) => {
        const { folders } = await this.#container.list(parent, options);
        return folders.filter((name) => name.toLowerCase() === segment).map((name) => parent + name);
      });
      found = (await Promise.all(levels)).flat();
    }
    this.#otherSpellings = found.filter((folder) => folder !== this.#lowerCase);
    this.#searchedAt = Date.now();
  }
}

function byAge(a: BlobRecord, b: BlobRecord): number {
  return a.modifiedAt - b.modifiedAt;
}
