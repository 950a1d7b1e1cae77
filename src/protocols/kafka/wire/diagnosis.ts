import { Failure, type Finding, report } from '../../../azure/diagnosis/failure.js';
import { diagnose, hubFinding, unauthorized } from '../../../azure/diagnosis/hub.js';
import { connectionLost } from '../../../azure/diagnosis/network.js';
import { RxhubError } from '../../../support/errors.js';
import type { Address, KafkaEndpoint } from './endpoint.js';

type Rule = (endpoint: KafkaEndpoint) => Finding;

const CLOSED_BY_PEER = 'ClosedByPeer';
const CLOSED_BY_US = 'ClosedByUs';
const TIMED_OUT = 'TimeoutError';

const linkError = (name: string, message: string): Error => Object.assign(new Error(message), { name });
export const closedByPeer = (): Error => linkError(CLOSED_BY_PEER, 'the endpoint closed it');
export const closedByUs = (): Error => linkError(CLOSED_BY_US, 'it was given up');
export const timedOut = (timeoutMs: number): Error => linkError(TIMED_OUT, `waited ${timeoutMs} ms`);

/** A failure that AMQP has too is told in the same words. */
const asOverAmqp =
  (condition: string): Rule =>
  (endpoint) =>
    hubFinding(new Failure({ condition }), endpoint);

const lost: Rule = ({ connection: { address } }) => connectionLost(`${address.host}:${address.port}`);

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

const mistake =
  (code: string, setting: string, problem: string, cure: string): Rule =>
  () => ({ code, kind: 'fatal', problem, setting, cure });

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
  [lost, CLOSED_BY_PEER, CLOSED_BY_US, 'KafkaJSConnectionClosedError', 'KafkaJSConnectionError'],
  [moving, 'LEADER_NOT_AVAILABLE', 'NOT_LEADER_FOR_PARTITION', 'OFFSET_NOT_AVAILABLE'],
  [moving, 'GROUP_COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR_FOR_GROUP', 'GROUP_LOAD_IN_PROGRESS'],
  [
    mistake(
      'compression-refused',
      'batchCompression',
      'The Kafka endpoint does not take this compression',
      'Remove batchCompression: only the Premium and Dedicated tiers take gzip.',
    ),
    'UNSUPPORTED_FOR_MESSAGE_FORMAT',
    'UNSUPPORTED_COMPRESSION_TYPE',
  ],
  [
    mistake(
      'group-incompatible',
      'consumerGroup',
      'The consumer group has members that do not deal partitions by the range strategy, or its name is not allowed',
      'Stop those members, or use another consumerGroup.',
    ),
    'INCONSISTENT_GROUP_PROTOCOL',
    'INVALID_GROUP_ID',
  ],
  [
    mistake(
      'invalid-option',
      'sessionTimeoutMs',
      'The Kafka endpoint does not take this sessionTimeoutMs',
      'Leave it at its default.',
    ),
    'INVALID_SESSION_TIMEOUT',
  ],
];

export interface Attempt {
  readonly api: string;
  /** The broker that was dialled, where one was. */
  readonly address?: Address | undefined;
}

export function diagnoseKafka(error: unknown, endpoint: KafkaEndpoint, { api, address }: Attempt): RxhubError {
  if (error instanceof RxhubError) return error;
  const connection = { ...endpoint.connection, address: { ...endpoint.connection.address, ...address } };
  const context = { ...endpoint, connection };
  const { type, name, message } = Object(error);
  const code: string = type ?? name;
  // This is how Event Hubs refuses an identity that has no role.
  const isShownOut =
    api === 'GroupCoordinator' &&
    connection.signIn.kind === 'identity' &&
    (code === CLOSED_BY_PEER || code === 'KafkaJSConnectionClosedError');
  const rule = isShownOut ? notAllowed : RULES.find((names) => names.includes(code))?.[0];
  if (rule) return report(rule(context), new Failure({ code, message }, connection.secrets));
  return diagnose(type === undefined ? error : { code, message }, context);
}

/** Kafka's name for a diagnosed failure, such as `REBALANCE_IN_PROGRESS`. */
export function failureType(error: unknown): string | undefined {
  return error instanceof RxhubError && error.cause instanceof Failure ? error.cause.code : undefined;
}
