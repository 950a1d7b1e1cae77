const STATUS_CODES: Readonly<Record<string, number>> = {
  'com.microsoft:auth-failed': 401,
  'amqp:unauthorized-access': 401,
  'com.microsoft:entity-disabled': 403,
  'amqp:not-found': 404,
  'com.microsoft:server-busy': 503,
};

/** The service's "no": an AMQP error condition. Thrown inside the hub, and written to the client as an error. */
export class Refusal extends Error {
  readonly statusCode: number = STATUS_CODES[this.condition] ?? 400;

  constructor(
    readonly condition: string,
    description: string,
  ) {
    super(description);
  }
}

/** The JS SDK tells a missing entity from a broken connection by these words. */
export function notFound(path: string): Refusal {
  return new Refusal('amqp:not-found', `The messaging entity '${path}' could not be found.`);
}

export function entityDisabled(name: string): Refusal {
  return new Refusal('com.microsoft:entity-disabled', `Messaging entity '${name}' is currently disabled.`);
}

export function serverBusy(waitSeconds?: number): Refusal {
  const wait = waitSeconds === undefined ? '' : ` Please wait ${waitSeconds} seconds and try again.`;
  return new Refusal('com.microsoft:server-busy', `The entity is being throttled. Error code : 50002.${wait}`);
}

export function tooLarge(bytes: number, maxBytes: number): Refusal {
  const description = `The message (${bytes} bytes) exceeds the limit (${maxBytes} bytes) allowed on the link.`;
  return new Refusal('amqp:link:message-size-exceeded', description);
}

/** Anything else that is thrown while a client's bytes are read means that they made no sense. */
export function asRefusal(error: unknown): Refusal {
  return error instanceof Refusal ? error : new Refusal('amqp:decode-error', String(error));
}
