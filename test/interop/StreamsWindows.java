import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.TimestampExtractor;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/**
 * Real Kafka Streams as an oracle. It reads a topic to a given count, and prints a line for each window of each kind:
 * the kind, the key, the start, the end, and the ids of the records in it.
 */
public class StreamsWindows {
    static final ObjectMapper JSON = new ObjectMapper();
    /** Longer than the whole input. Partitions race each other into the shuffle, and the loser must not be late. */
    static final Duration GRACE = Duration.ofDays(1);
    static final Map<String, String> RESULTS = new ConcurrentHashMap<>();

    public static void main(String[] args) throws InterruptedException {
        var job = parse(args[0]);
        var unread = new CountDownLatch(job.get("count").asInt());
        TimestampExtractor time = job.has("timeField")
            ? (record, partitionTime) -> parse((String) record.value()).get(job.get("timeField").asText()).asLong()
            : (record, partitionTime) -> record.timestamp();

        var builder = new StreamsBuilder();
        var ids = builder.<String, String>stream(job.get("topic").asText(), Consumed.with(time))
            .selectKey((none, body) -> parse(body).get("user").asText())
            .mapValues(body -> parse(body).get("id").asText())
            .repartition()
            .peek((user, id) -> unread.countDown())
            .groupByKey();
        job.get("windows").properties().forEach(entry -> {
            var shape = entry.getValue();
            keepLatest(entry.getKey(), shape.has("gapMs")
                ? ids.windowedBy(sessions(shape)).reduce(StreamsWindows::join)
                : ids.windowedBy(fixed(shape)).reduce(StreamsWindows::join));
        });

        try (var streams = new KafkaStreams(builder.build(), config(job))) {
            streams.setUncaughtExceptionHandler(error -> {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
                return null;
            });
            streams.start();
            unread.await();
        }
        RESULTS.forEach((window, members) -> System.out.println(window + " " + members));
    }

    static TimeWindows fixed(JsonNode shape) {
        var windows = TimeWindows.ofSizeAndGrace(duration(shape, "sizeMs"), GRACE);
        return shape.has("hopMs") ? windows.advanceBy(duration(shape, "hopMs")) : windows;
    }

    static SessionWindows sessions(JsonNode shape) {
        return SessionWindows.ofInactivityGapAndGrace(duration(shape, "gapMs"), GRACE);
    }

    /** A window's last update is its result. A session that was merged into another is updated to null. */
    static void keepLatest(String kind, KTable<Windowed<String>, String> table) {
        table.toStream().foreach((windowed, members) -> {
            var name = "%s %s %d %d".formatted(kind, windowed.key(), windowed.window().start(), windowed.window().end());
            RESULTS.compute(name, (same, earlier) -> members);
        });
    }

    static StreamsConfig config(JsonNode job) {
        return new StreamsConfig(Map.of(
            "application.id", UUID.randomUUID().toString(),
            "bootstrap.servers", job.get("broker").asText(),
            "state.dir", job.get("folder").asText(),
            "default.key.serde", Serdes.StringSerde.class,
            "default.value.serde", Serdes.StringSerde.class,
            "dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class,
            // With no cache, each update is passed on at once.
            "statestore.cache.max.bytes", 0));
    }

    static String join(String some, String others) {
        return some + " " + others;
    }

    static Duration duration(JsonNode shape, String name) {
        return Duration.ofMillis(shape.get(name).asLong());
    }

    static JsonNode parse(String text) {
        try {
            return JSON.readTree(text);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
