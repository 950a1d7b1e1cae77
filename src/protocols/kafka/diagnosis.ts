import { Failure, type Finding, report } from '../../azure/diagnosis/failure.js';
import { diagnose, hubFinding, lost, unauthorized } from '../../azure/diagnosis/hub.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import type { Address } from '../socket.js';
import { CLOSED_BY_PEER, CLOSED_BY_US, type KafkaEndpoint, TIMED_OUT } from './connection.js';

type Rule = (endpoint: KafkaEndpoint) => Finding;

/** Above this, a namespace that is not Dedicated closes the connection and gives no reason. */
export const REQUEST_BYTES: number = 1_046_528;

/** A failure that AMQP has too is told in the same words. */
const asOverAmqp =
  (condition: string): Rule =>
  (endpoint) =>
    hubFinding(new Failure({ condition }), endpoint);

const mayBeTooLarge: Rule = (endpoint) => ({
  ...lost(endpoint),
  setting: 'maxBytes',
  cure: `If it lasts, remove maxBytes: only the Dedicated tier takes requests of more than ${REQUEST_BYTES} bytes.`,
});

const signInRefused: Rule = ({ connection: { signIn, host } }) => ({
  code: 'unauthorized',
  kind: 'access',
  problem: `The Kafka endpoint of ${host} refused the ${signIn.kind === 'identity' ? 'token' : 'key'}`,
  setting: signIn.setting,
  cure:
    signIn.kind === 'identity'
      ? "Check that the identity belongs to the namespace's tenant, and that namespace is the host's real name."
      : `Put the whole, current connection string or key in ${signIn.setting}.`,
});

const notAllowed: Rule = (endpoint) => {
  const finding = unauthorized(endpoint);
  return { ...finding, cure: `${finding.cure} Check eventHub too, and the tier: Basic has no Kafka endpoint.` };
};

const groupRefused: Rule = (endpoint) => ({
  ...unauthorized(endpoint),
  problem: `Not allowed to use consumer group "${endpoint.consumerGroup}"`,
});

const noCompression: Rule = () => ({
  code: 'compression-refused',
  kind: 'fatal',
  problem: 'The Kafka endpoint does not take this compression',
  setting: 'batchCompression',
  cure: 'Remove batchCompression: only the Premium and Dedicated tiers take gzip.',
});

const incompatibleGroup: Rule = () => ({
  code: 'group-incompatible',
  kind: 'fatal',
  problem:
    'The consumer group has members that do not deal partitions by the range strategy, or its name is not allowed',
  setting: 'consumerGroup',
  cure: 'Stop those members, or use another consumerGroup.',
});

const badSessionTimeout: Rule = () => ({
  code: 'invalid-option',
  kind: 'fatal',
  problem: 'The Kafka endpoint does not take this sessionTimeoutMs',
  setting: 'sessionTimeoutMs',
  cure: 'Leave it at its default.',
});

const moving: Rule = ({ connection }) => ({
  code: 'broker-unavailable',
  kind: 'weather',
  problem: `The broker for hub "${connection.eventHub}" or its consumer group is moving or starting`,
  cure: 'This passes within seconds.',
});

/** Each rule, with kafkajs's names for Kafka's error codes. */
const RULES: readonly (readonly [Rule, ...string[]])[] = [
  [signInRefused, 'SASL_AUTHENTICATION_FAILED', 'UNSUPPORTED_SASL_MECHANISM'],
  [notAllowed, 'TOPIC_AUTHORIZATION_FAILED', 'CLUSTER_AUTHORIZATION_FAILED'],
  [groupRefused, 'GROUP_AUTHORIZATION_FAILED'],
  [asOverAmqp('amqp:not-found'), 'UNKNOWN_TOPIC_OR_PARTITION', 'INVALID_TOPIC_EXCEPTION'],
  [asOverAmqp('amqp:link:message-size-exceeded'), 'MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'],
  [asOverAmqp('com.microsoft:server-busy'), 'POLICY_VIOLATION'],
  [asOverAmqp('com.microsoft:timeout'), 'REQUEST_TIMED_OUT', TIMED_OUT],
  [asOverAmqp('amqp:not-allowed'), 'INVALID_RECORD', 'INVALID_TIMESTAMP', 'UNSUPPORTED_VERSION'],
  [lost, CLOSED_BY_PEER, CLOSED_BY_US],
  [moving, 'LEADER_NOT_AVAILABLE', 'NOT_LEADER_FOR_PARTITION', 'OFFSET_NOT_AVAILABLE'],
  [moving, 'GROUP_COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR_FOR_GROUP', 'GROUP_LOAD_IN_PROGRESS'],
  [noCompression, 'UNSUPPORTED_FOR_MESSAGE_FORMAT', 'UNSUPPORTED_COMPRESSION_TYPE'],
  [incompatibleGroup, 'INCONSISTENT_GROUP_PROTOCOL', 'INVALID_GROUP_ID'],
  [badSessionTimeout, 'INVALID_SESSION_TIMEOUT'],
];

export interface Attempt {
  readonly api: string;
  /** The broker that was dialled, where one was. */
  readonly address?: Address | undefined;
  readonly requestBytes?: number | undefined;
  /** How long the broker has asked to be left alone. */
  readonly throttleMs?: number | undefined;
}

export function diagnoseKafka(error: unknown, endpoint: KafkaEndpoint, attempt: Attempt): RxhubError {
  if (error instanceof RxhubError) return error;
  const { api, address, requestBytes = 0, throttleMs } = attempt;
  const connection = { ...endpoint.connection, address: { ...endpoint.connection.address, ...address } };
  const context = { ...endpoint, connection };
  const { type, name, message } = Object(error);
  const code: string = type ?? name;
  const isCutOff = code === CLOSED_BY_PEER;
  let rule = RULES.find((names) => names.includes(code))?.[0];
  // This is how Event Hubs refuses an identity that has no role.
  if (isCutOff && api === 'GroupCoordinator' && connection.signIn.kind === 'identity') rule = notAllowed;
  const isReset = ['ECONNRESET', 'EPIPE'].some((reset) => hasCode(error, reset));
  if ((isCutOff || isReset) && requestBytes > REQUEST_BYTES) rule = mayBeTooLarge;
  if (rule === undefined) return diagnose(type === undefined ? error : { code, message }, context);
  return report({ ...rule(context), retryAfterMs: throttleMs }, new Failure({ code, message }, connection.secrets));
}

/** Kafka's name for a diagnosed failure, such as `REBALANCE_IN_PROGRESS`. */
export function failureType(error: unknown): string | undefined {
  return error instanceof RxhubError && error.cause instanceof Failure ? error.cause.code : undefined;
}
