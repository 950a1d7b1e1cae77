"""Microsoft's Python SDK. Each partition has a thread and a producer; the checkpoint follows a batch's delivery.

The threaded clients are used because the asyncio consumer sleeps for 50 ms after every read.
"""

import json
import os
import sys
import threading
import time
import traceback
from collections import defaultdict
from datetime import datetime, timezone

from azure.eventhub import EventData, EventHubConsumerClient, EventHubProducerClient

MESSAGES_PER_BATCH = 100

job = json.loads(os.environ["BENCH_JOB"])
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def new_consumer():
    # It hands over a short batch only when a read times out, by default after 200 ms.
    waits = {"socket_timeout": job["lingerMs"] / 1000} if "perSecond" in job else {}
    return EventHubConsumerClient.from_connection_string(
        job["connectionString"], "$Default", eventhub_name=job["input"], **waits
    )


def send_all(producer, key, bodies):
    """Sends in order, in batches as full as the link allows."""
    batch = producer.create_batch(partition_key=key)
    for body in bodies:
        event = EventData(body)
        try:
            batch.add(event)
        except ValueError:
            producer.send_batch(batch)
            batch = producer.create_batch(partition_key=key)
            batch.add(event)
    producer.send_batch(batch)


def relay(partition_id):
    producer = EventHubProducerClient.from_connection_string(job["connectionString"], eventhub_name=job["output"])

    def on_batch(context, events):
        by_key = defaultdict(list)
        for event in events:
            for record in json.loads(b"".join(event.body))["records"]:
                by_key[record["resourceId"]].append(encode(record).encode())
        for key, bodies in by_key.items():
            send_all(producer, key, bodies)
        context.update_checkpoint(events[-1])

    new_consumer().receive_batch(
        on_batch,
        on_error=fail,
        partition_id=partition_id,
        starting_position=datetime.fromtimestamp(job["sinceMs"] / 1000, timezone.utc),
        max_batch_size=MESSAGES_PER_BATCH,
        prefetch=3 * MESSAGES_PER_BATCH,
    )


def fail(_context, error):
    traceback.print_exception(error)
    os._exit(1)


with new_consumer() as consumer:
    for partition in consumer.get_partition_ids():
        threading.Thread(target=relay, args=[partition], daemon=True).start()

for _request in sys.stdin:
    print(time.process_time_ns() // 1000, flush=True)
os._exit(0)
