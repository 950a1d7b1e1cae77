import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A member of a group with the Java client's defaults. Takes broker, topic and group; prints values until stdin has a byte. */
public class Member {
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", args[0], "group.id", args[2], "auto.offset.reset", "earliest", "heartbeat.interval.ms", 300);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(args[1]));
      while (System.in.available() == 0) {
        for (var record : consumer.poll(Duration.ofMillis(100))) System.out.println(record.value());
      }
    }
  }
}
