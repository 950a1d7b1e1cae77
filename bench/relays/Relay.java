import com.azure.messaging.eventhubs.EventData;
import com.azure.messaging.eventhubs.EventHubClientBuilder;
import com.azure.messaging.eventhubs.EventHubProducerAsyncClient;
import com.azure.messaging.eventhubs.models.CreateBatchOptions;
import com.azure.messaging.eventhubs.models.EventPosition;
import com.azure.messaging.eventhubs.models.PartitionEvent;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * Microsoft's Java SDK, by its asynchronous clients. Partitions run side by side, and so do the keys of a batch; the
 * checkpoint follows their delivery. Records are cut from the received bytes by a streaming parser, and never rebuilt.
 */
public class Relay {
    static final int MESSAGES_PER_BATCH = 100;
    static final int SENDS_AT_ONCE = 64;
    static final JsonFactory JSON = new JsonFactory();
    static final Map<String, Long> CHECKPOINTS = new ConcurrentHashMap<>();

    public static void main(String[] args) throws IOException {
        var job = new ObjectMapper().readTree(System.getenv("BENCH_JOB"));
        var connection = job.get("connectionString").asText();
        var start = EventPosition.fromEnqueuedTime(Instant.ofEpochMilli(job.get("sinceMs").asLong()));
        var linger = Duration.ofMillis(job.get("lingerMs").asLong());
        var producer = new EventHubClientBuilder()
            .connectionString(connection, job.get("output").asText())
            .buildAsyncProducerClient();
        var consumer = new EventHubClientBuilder()
            .connectionString(connection, job.get("input").asText())
            .consumerGroup("$Default")
            .prefetchCount(3 * MESSAGES_PER_BATCH)
            .buildAsyncConsumerClient();

        for (var partition : consumer.getPartitionIds().toIterable()) {
            consumer.receiveFromPartition(partition, start)
                .map(PartitionEvent::getData)
                .bufferTimeout(MESSAGES_PER_BATCH, linger, true)
                .concatMap(events -> relay(producer, partition, events), 1)
                .subscribe(null, Control::fail);
        }

        Control.serve();
    }

    static Mono<Void> relay(EventHubProducerAsyncClient producer, String partition, List<EventData> events) {
        var byKey = new HashMap<String, List<EventData>>();
        for (var event : events) split(event.getBody(), byKey);
        long last = events.get(events.size() - 1).getSequenceNumber();
        return Flux.fromIterable(byKey.entrySet())
            .flatMap(group -> sendAll(producer, group.getKey(), group.getValue()), SENDS_AT_ONCE)
            .then(Mono.fromRunnable(() -> CHECKPOINTS.put(partition, last)));
    }

    static void split(byte[] body, Map<String, List<EventData>> byKey) {
        try (var parser = JSON.createParser(body)) {
            parser.nextToken();
            if (!"records".equals(parser.nextFieldName()) || parser.nextToken() != JsonToken.START_ARRAY) {
                throw new IOException("Expected an array of records.");
            }
            while (parser.nextToken() == JsonToken.START_OBJECT) {
                int from = (int) parser.currentTokenLocation().getByteOffset();
                String key = null;
                for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
                    parser.nextToken();
                    if (name.equals("resourceId")) key = parser.getText();
                }
                int to = (int) parser.currentLocation().getByteOffset();
                byKey.computeIfAbsent(key, any -> new ArrayList<>()).add(new EventData(Arrays.copyOfRange(body, from, to)));
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Sends in order, in batches as full as the link allows. */
    static Mono<Void> sendAll(EventHubProducerAsyncClient producer, String key, List<EventData> events) {
        if (events.isEmpty()) return Mono.empty();
        return producer.createBatch(new CreateBatchOptions().setPartitionKey(key)).flatMap(batch -> {
            int added = 0;
            while (added < events.size() && batch.tryAdd(events.get(added))) added++;
            return producer.send(batch).then(sendAll(producer, key, events.subList(added, events.size())));
        });
    }
}
