export type Properties = Readonly<Record<string, unknown>>;

/** By name, the AMQP encoding of each value that JavaScript has no exact type for, as hex: an int is not a long. */
export type Encodings = ReadonlyMap<string, string>;

export const NO_PROPERTIES: Properties = Object.freeze({});

/** The annotation, or over Kafka the header, that holds an event's partition key. */
export const PARTITION_KEY = 'x-opt-partition-key';
/** The system property that holds the bytes of a key that a Kafka producer gave. */
export const KAFKA_KEY = 'x-opt-kafka-key';

const ENCODINGS: unique symbol = Symbol('encodings');
const NONE: Encodings = new Map();

/** They travel unseen on the object, so that users get plain values and a relay still sends the types that it got. */
export function withEncodings<P extends object>(properties: P, encodings: Encodings): P {
  return encodings.size === 0 ? properties : Object.defineProperty(properties, ENCODINGS, { value: encodings });
}

/** Gathers properties as they are decoded. Of two with one name, the last counts. */
export class PropertiesBuilder {
  readonly #entries: [string, unknown][] = [];
  /** Made when it is needed, since a relay builds properties for every event. */
  #encodings: Map<string, string> | undefined;

  add(name: string, value: unknown, encoding: string | undefined): void {
    this.#entries.push([name, value]);
    if (encoding !== undefined) this.#encodings = (this.#encodings ?? new Map()).set(name, encoding);
    else this.#encodings?.delete(name);
  }

  /** Adds a member of other properties, with its type. */
  copy(from: Properties, name: string): void {
    this.add(name, from[name], encodingsOf(from).get(name));
  }

  build(): Properties {
    // Unlike assignment, this keeps a member named __proto__ as data.
    return this.#entries.length === 0
      ? NO_PROPERTIES
      : withEncodings(Object.fromEntries(this.#entries), this.#encodings ?? NONE);
  }
}

export function encodingsOf(properties: object): Encodings {
  return (properties as { readonly [ENCODINGS]?: Encodings })[ENCODINGS] ?? NONE;
}

export function withoutKafkaKey(system: Properties): Properties {
  const others = new PropertiesBuilder();
  for (const name of Object.keys(system)) if (name !== KAFKA_KEY) others.copy(system, name);
  return others.build();
}
