// Turns whatever a library throws into an RxhubError with a stable code, the setting or role at fault, and the cure.
// docs/troubleshooting.md lists the codes.
import { RxhubError } from '../../support/errors.js';
import type { Connection } from '../connection.js';
import { Failure, type Finding, report, unwrap } from './failure.js';
import { connectionLost, networkFinding, type Peer } from './network.js';

export interface HubContext {
  readonly connection: Connection;
  /**
   * What was being done. `attach` is opening a receive link, and `receive` is reading from one that was open. Reading
   * the hub's properties counts as `receive` for a source, and as `send` for a sink.
   */
  readonly action: 'attach' | 'receive' | 'send';
  readonly consumerGroup?: string | undefined;
  readonly partitionId?: string | undefined;
  /** The receive link's epoch, if it has one. */
  readonly epoch?: number | undefined;
}

type Rule = (context: HubContext, message: string) => Finding;

const hubOf = ({ connection }: HubContext): string => `hub "${connection.eventHub}"`;
const groupOf = ({ consumerGroup = '$Default' }: HubContext): string => `consumer group "${consumerGroup}"`;
const partitionOf = (context: HubContext): string =>
  `${context.partitionId === undefined ? 'a partition' : `partition ${context.partitionId}`} of ${hubOf(context)}`;
const addressOf = ({ connection: { address } }: HubContext): string => `${address.host}:${address.port}`;

/** The same refusal has a different cure for each way of signing in. */
export function unauthorized(context: HubContext, message = ''): Finding {
  const { signIn } = context.connection;
  const [verb, right, role] =
    context.action === 'send'
      ? ['send to', 'Send', 'Azure Event Hubs Data Sender']
      : ['read', 'Listen', 'Azure Event Hubs Data Receiver'];
  const problem = `Not allowed to ${verb} ${hubOf(context)}`;
  const finding = { code: 'unauthorized', kind: 'access', problem } as const;
  if (/\bip\b.*(prevented|rejected|not allowed)/i.test(message)) {
    const cure = 'Allow this machine\'s address under "Networking" in the namespace, or use its private endpoint.';
    return { ...finding, code: 'address-blocked', cure };
  }
  if (signIn.kind === 'identity') {
    const cure = `Give the identity the role "${role}" on the hub or its namespace. A new role can take some minutes to apply.`;
    return { ...finding, setting: role, cure };
  }
  const cure =
    signIn.kind === 'sas'
      ? `Put a SAS token in ${signIn.setting} that has not expired, is for this hub, and has the ${right} right.`
      : `Put the current key of a policy with the ${right} right in ${signIn.setting}, and check this machine's clock.`;
  return { ...finding, setting: signIn.setting, cure };
}

const noHub: Rule = (context) => ({
  code: 'hub-not-found',
  kind: 'access',
  problem: `There is no ${hubOf(context)} at ${context.connection.host}`,
  setting: 'eventHub',
  cure: 'Correct eventHub, check that this is the namespace you meant, or create the hub.',
});

const noGroup: Rule = (context) => ({
  code: 'consumer-group-not-found',
  kind: 'access',
  problem: `There is no ${groupOf(context)} in ${hubOf(context)}`,
  setting: 'consumerGroup',
  cure: 'Correct consumerGroup, or create the group in the hub. The Basic tier has only $Default.',
});

/** The service names a missing group as `namespace:eventhub:hub~range|group`, or by its path. $Default always exists. */
const NAMES_A_GROUP = /:eventhub:[^|\s]+\||\/consumergroups\/(?!\$default\/)/i;

const notFound: Rule = (context, message) => (NAMES_A_GROUP.test(message) ? noGroup : noHub)(context, message);

const stolen: Rule = (context, message) => {
  // The SDK's consumer does not tell a refusal from a detach, but the service's words do.
  const wasRefused = context.action === 'attach' || /cannot be created|is not allowed/i.test(message);
  const place = `${partitionOf(context)} in ${groupOf(context)}`;
  if (!wasRefused) {
    const cure = 'That is normal while processors share out partitions. Other readers need a group of their own.';
    return { code: 'partition-stolen', kind: 'weather', problem: `Another reader took over ${place}`, cure };
  }
  const held = { kind: 'access', setting: 'consumerGroup' } as const;
  if (context.epoch === undefined) {
    const cure = 'Read with another consumerGroup, or share the work by using the same blob checkpoints.';
    return { ...held, code: 'group-held', problem: `A processor holds ${place}, and was left undisturbed`, cure };
  }
  const cure = 'Stop that reader, or read with another consumerGroup.';
  return { ...held, code: 'higher-epoch', problem: `A reader with a higher epoch (owner level) holds ${place}`, cure };
};

const overQuota: Rule = (context, message) => {
  if (context.action !== 'send' && /receivers|readers/i.test(message)) {
    const problem = `Five readers are already on ${partitionOf(context)} in ${groupOf(context)}`;
    const cure = 'Stop one of them, or read with another consumerGroup.';
    return { code: 'too-many-readers', kind: 'access', problem, setting: 'consumerGroup', cure };
  }
  const problem = `A quota of ${context.connection.host} is used up`;
  const cure = 'Close clients that are not needed, or move the namespace to a higher tier.';
  return { code: 'quota-exceeded', kind: 'throttled', problem, cure };
};

const outOfRange: Rule = (context) => ({
  code: 'position-out-of-range',
  kind: 'fatal',
  problem: `There is no such position in ${partitionOf(context)}`,
  setting: 'startPosition',
  cure: 'Correct startPosition. If the hub was made anew, remove its old checkpoints.',
});

const noPartition: Rule = (context) => ({
  code: 'partition-not-found',
  kind: 'fatal',
  problem: `There is no ${context.partitionId === undefined ? 'such partition' : `partition ${context.partitionId}`} in ${hubOf(context)}`,
  setting: 'partitionId',
  cure: 'Partition ids run from 0 to one less than the partition count.',
});

const disabled: Rule = (context) => ({
  code: 'hub-disabled',
  kind: 'access',
  problem: `The ${hubOf(context)} is disabled`,
  setting: 'eventHub',
  cure: 'Set its status to Active in the portal.',
});

const tooLarge: Rule = (context) => ({
  code: 'message-too-large',
  kind: 'fatal',
  problem: `The batch is larger than ${hubOf(context)} takes`,
  setting: 'maxBytes',
  cure: 'Lower maxBytes, or trim the record.',
});

/** A longer wait is more likely a misreading than a wish. */
const MAX_WAIT_SECONDS = 60;

const busy: Rule = (context, message) => ({
  code: 'server-busy',
  kind: 'throttled',
  problem: `The service is throttling ${hubOf(context)}`,
  cure: 'If it lasts, add throughput units to the namespace, or turn on auto-inflate.',
  retryAfterMs: 1000 * Math.min(Number(/\bwait (\d+) seconds?/i.exec(message)?.[1] ?? 0), MAX_WAIT_SECONDS),
});

const timedOut: Rule = (context) => ({
  code: 'timeout',
  kind: 'weather',
  problem: `No answer came in time from ${addressOf(context)}`,
  setting: context.action === 'send' ? 'timeoutMs' : undefined,
  cure: 'If it lasts, look for throttling or a slow network. When sending, raise timeoutMs or lower maxBytes.',
});

const refused: Rule = (context) => ({
  code: 'request-refused',
  kind: 'fatal',
  problem: `The service refused a request to ${hubOf(context)}`,
  cure: 'Trying again cannot help; the words in brackets say why.',
});

const NOT_ALLOWED: readonly string[] = ['amqp:not-allowed', 'InvalidOperationError'];

export function isNotAllowed(error: unknown): boolean {
  return NOT_ALLOWED.includes(new Failure(error).code);
}

/** Over AMQP the service also says this of a link or a connection that it has disposed of. */
const notAllowed: Rule = (context, message) => {
  if (context.connection.protocol !== 'amqp') return refused(context, message);
  const cure = 'The words in brackets say why. If the same request has worked before, a new connection may cure it.';
  return { ...refused(context, message), kind: 'access', cure };
};

const badArgument: Rule = (context, message) =>
  (context.action !== 'send' && /offset|sequence/i.test(message) ? outOfRange : refused)(context, message);

export const lost = (context: HubContext): Finding => connectionLost(addressOf(context));

/** Each rule, with the AMQP conditions and the SDK's names for them. */
const RULES: readonly (readonly [Rule, ...string[]])[] = [
  [unauthorized, 'amqp:unauthorized-access', 'com.microsoft:auth-failed', 'UnauthorizedError'],
  [notFound, 'amqp:not-found', 'MessagingEntityNotFoundError'],
  [noHub, 'amqp:resource-deleted', 'ResourceDeletedError'],
  [stolen, 'amqp:link:stolen', 'ReceiverDisconnectedError'],
  [overQuota, 'amqp:resource-limit-exceeded', 'QuotaExceededError'],
  [badArgument, 'com.microsoft:argument-error', 'ArgumentError'],
  [outOfRange, 'com.microsoft:georeplication:invalid-offset'],
  [noPartition, 'com.microsoft:argument-out-of-range', 'ArgumentOutOfRangeError'],
  [disabled, 'com.microsoft:entity-disabled', 'MessagingEntityDisabledError'],
  [tooLarge, 'amqp:link:message-size-exceeded', 'MessageTooLargeError'],
  [busy, 'com.microsoft:server-busy', 'ServerBusyError'],
  [timedOut, 'com.microsoft:timeout', 'ServiceUnavailableError', 'OperationTimeoutError', 'TimeoutError'],
  [lost, 'amqp:connection:forced', 'ConnectionForcedError', 'amqp:link:detach-forced', 'DetachForcedError'],
  [notAllowed, ...NOT_ALLOWED],
  [refused, 'com.microsoft:publisher-revoked', 'PublisherRevokedError'],
  [refused, 'amqp:decode-error', 'DecodeError', 'amqp:invalid-field', 'InvalidFieldError'],
  [refused, 'amqp:not-implemented', 'NotImplementedError'],
];

export function hubFinding({ code, message }: Failure, context: HubContext): Finding {
  // As the SDK does, believe these words whatever condition they come under.
  if (/status-code: 404|The messaging entity .* could not be found/i.test(message)) return notFound(context, message);
  const rule = RULES.find((names) => names.includes(code))?.[0];
  if (rule) return rule(context, message);
  // rhea-promise gives some of its timeouts no name.
  if (message.includes('operation timeout')) return timedOut(context, message);
  // What is not known to be hopeless is tried again, in plain sight.
  const problem = `A request to ${hubOf(context)} at ${addressOf(context)} failed`;
  const cure = 'If it lasts, look at the health of the namespace in the portal.';
  return { code: 'service-error', kind: 'weather', problem, cure };
}

/** An error that is already diagnosed passes through. */
export function diagnose(error: unknown, context: HubContext): RxhubError {
  const inner = unwrap(error);
  if (inner instanceof RxhubError) return inner;
  const { connection } = context;
  const failure = new Failure(inner, connection.secrets);
  const finding =
    networkFinding(failure, peerOf(connection, failure)) ??
    upgradeFinding(failure, connection) ??
    hubFinding(failure, context);
  return report(finding, failure);
}

function peerOf({ address, proxy, protocol, webSockets }: Connection, { code }: Failure): Peer {
  // Through a proxy, only TLS is between us and the hub. Names and routes are the proxy's.
  if (proxy !== undefined && /^E(?!RR_|PROTO)/.test(code)) {
    const { hostname, port, protocol: scheme } = new URL(proxy);
    return { host: hostname, port: port || (scheme === 'http:' ? 80 : 443), setting: 'proxy', caSetting: 'tls.ca' };
  }
  const detour = protocol === 'amqp' && !webSockets ? 'Where only HTTPS may leave, set webSockets: true.' : undefined;
  return { ...address, caSetting: 'tls.ca', detour };
}

function upgradeFinding({ message }: Failure, { proxy, address }: Connection): Finding | undefined {
  const status = Number(/^Unexpected server response: (\d+)/.exec(message)?.[1]);
  if (Number.isNaN(status)) return undefined;
  const kind = status >= 500 ? 'weather' : 'access';
  const problem = `No WebSocket to ${address.host}:${address.port} was allowed`;
  if (proxy === undefined) {
    const cure = `Check ${address.setting}, and that any gateway on the way passes WebSockets.`;
    return { code: 'websocket-refused', kind, problem, setting: address.setting, cure };
  }
  const cure =
    status === 407
      ? "Give the proxy's user and password, as in http://user:password@host:port."
      : 'Have the proxy allow CONNECT to that address.';
  return { code: 'proxy-refused', kind, problem, setting: 'proxy', cure };
}
