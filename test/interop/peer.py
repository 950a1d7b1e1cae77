"""Microsoft's Python SDK as a client of the local hub.

send CONNECTION HUB   sends the events on stdin, a batch for each run of one key
read CONNECTION HUB   prints every event of the hub

An event is a line: key, the property "origin", content type and the body in base64, with tabs between.
"""

import base64
import itertools
import sys

from azure.eventhub import EventData, EventHubConsumerClient, EventHubProducerClient


def send(connection, hub):
    rows = (line.rstrip("\n").split("\t") for line in sys.stdin)
    with EventHubProducerClient.from_connection_string(connection, eventhub_name=hub, retry_total=0) as producer:
        for key, run in itertools.groupby(rows, lambda row: row[0]):
            events = [event_from(*row[1:]) for row in run]
            if len(events) == 1:
                producer.send_event(events[0], partition_key=key)
            else:
                producer.send_batch(events, partition_key=key)


def event_from(origin, content_type, body):
    event = EventData(base64.b64decode(body))
    event.properties = {"origin": origin}
    event.content_type = content_type
    return event


def read(connection, hub):
    with consumer_of(connection, hub) as consumer:
        partitions = [consumer.get_partition_properties(id) for id in consumer.get_partition_ids()]
    for partition in partitions:
        if not partition["is_empty"]:
            read_partition(consumer_of(connection, hub), partition)


def read_partition(consumer, partition):
    errors = []

    def on_event(context, event):
        fields = [event.partition_key, event.properties[b"origin"], event.content_type.encode()]
        sys.stdout.buffer.write(b"\t".join([*fields, base64.b64encode(b"".join(event.body))]) + b"\n")
        if event.sequence_number == context.last_enqueued_event_properties["sequence_number"]:
            consumer.close()

    def on_error(_context, error):
        errors.append(error)
        consumer.close()

    consumer.receive(
        on_event,
        on_error=on_error,
        partition_id=partition["id"],
        starting_position="-1",
        track_last_enqueued_event_properties=True,
    )
    if errors:
        raise errors[0]


def consumer_of(connection, hub):
    return EventHubConsumerClient.from_connection_string(
        connection, "$Default", eventhub_name=hub, retry_total=0, load_balancing_interval=0.1
    )


if __name__ == "__main__":
    {"send": send, "read": read}[sys.argv[1]](*sys.argv[2:])
