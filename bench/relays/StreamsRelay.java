import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/**
 * Kafka Streams: each device's count and sum for each minute, sent once, when the minute is over. The input is keyed by
 * device, so nothing is shuffled. State is in memory, and its changelog makes it durable; the cache spares that log all
 * but a window's last update in each commit.
 */
public class StreamsRelay {
    static final JsonFactory JSON = new JsonFactory();

    record Total(long count, long watts) {
        static final Serde<Total> SERDE = Serdes.serdeFrom(
            (topic, total) -> total == null ? null : total.write(),
            (topic, bytes) -> bytes == null ? null : read(ByteBuffer.wrap(bytes)));

        byte[] write() {
            return ByteBuffer.allocate(2 * Long.BYTES).putLong(count).putLong(watts).array();
        }

        static Total read(ByteBuffer bytes) {
            return new Total(bytes.getLong(), bytes.getLong());
        }
    }

    public static void main(String[] args) throws IOException {
        var job = new ObjectMapper().readTree(System.getenv("BENCH_JOB"));
        var builder = new StreamsBuilder();
        builder.stream(job.get("input").asText(), Consumed.with(Serdes.String(), Serdes.ByteArray()))
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofMinutes(1)))
            .aggregate(
                () -> new Total(0, 0),
                (device, body, total) -> new Total(total.count + 1, total.watts + wattsOf(body)),
                Materialized.with(Serdes.String(), Total.SERDE))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, total) -> KeyValue.pair(window.key(), print(window, total)))
            .to(job.get("output").asText(), Produced.with(Serdes.String(), Serdes.String()));

        var streams = new KafkaStreams(builder.build(), config(job));
        streams.setUncaughtExceptionHandler(Control::fail);
        streams.start();
        Control.serve();
    }

    static StreamsConfig config(JsonNode job) {
        var config = new HashMap<String, Object>();
        job.at("/kafka/java").properties().forEach(entry -> config.put(entry.getKey(), entry.getValue().asText()));
        config.put("application.id", job.at("/kafka/group").asText());
        config.put("state.dir", job.get("folder").asText());
        config.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        // As often as rxhub commits. Results wait in the cache until then.
        config.put("commit.interval.ms", 1000);
        config.put("statestore.cache.max.bytes", 128 << 20);
        config.put("consumer.max.poll.records", 10_000);
        config.put("consumer.receive.buffer.bytes", -1);
        config.put("producer.batch.size", 128 << 10);
        // The most that the Event Hubs endpoint takes is a little under 1 MiB.
        config.put("producer.max.request.size", 900_000);
        config.put("producer.linger.ms", job.get("lingerMs").asInt());
        return new StreamsConfig(config);
    }

    /** Reads no further than it must, and builds no tree. */
    static long wattsOf(byte[] body) {
        try (var parser = JSON.createParser(body)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
                parser.nextToken();
                if (name.equals("watts")) return parser.getLongValue();
            }
            throw new IOException("Expected watts.");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static String print(Windowed<String> window, Total total) {
        return "{\"deviceId\":\"" + window.key() + "\",\"start\":" + window.window().start()
            + ",\"count\":" + total.count + ",\"watts\":" + total.watts + "}";
    }
}
