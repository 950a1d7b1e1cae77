// A claim says by itself whether its owner takes the whole hub. A note could expire, or be withdrawn, ahead of the claim.

const WHOLE_HUB = '~whole-hub-v1';

/** What a replica writes into the ownership records. */
export function ownerName(ownerId: string, takesWholeHub: boolean): string {
  return takesWholeHub ? ownerId + WHOLE_HUB : ownerId;
}

export function claimsWholeHub(name: string): boolean {
  return name.endsWith(WHOLE_HUB);
}

export function ownerIdIn(name: string): string {
  return claimsWholeHub(name) ? name.slice(0, -WHOLE_HUB.length) : name;
}
