import static java.nio.charset.StandardCharsets.UTF_8;

import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.messaging.eventhubs.EventData;
import com.azure.messaging.eventhubs.EventHubClientBuilder;
import com.azure.messaging.eventhubs.models.EventPosition;
import com.azure.messaging.eventhubs.models.PartitionEvent;
import com.azure.messaging.eventhubs.models.SendOptions;
import java.io.IOException;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;

/** Microsoft's Java SDK as a client of the local hub. It takes the same arguments and lines as peer.py. */
public class Peer {
    public static void main(String[] args) throws IOException {
        var builder = new EventHubClientBuilder()
            .connectionString(args[1], args[2])
            .retryOptions(new AmqpRetryOptions().setMaxRetries(0));
        if (args[0].equals("send")) send(builder);
        else read(builder);
        System.exit(0);
    }

    static void send(EventHubClientBuilder builder) throws IOException {
        var rows = new String(System.in.readAllBytes(), UTF_8).lines().map(line -> line.split("\t", -1)).toList();
        try (var producer = builder.buildProducerClient()) {
            List<EventData> run = new ArrayList<>();
            for (int index = 0; index < rows.size(); index++) {
                var row = rows.get(index);
                var event = new EventData(Base64.getDecoder().decode(row[3])).setContentType(row[2]);
                event.getProperties().put("origin", row[1]);
                run.add(event);
                if (index + 1 == rows.size() || !rows.get(index + 1)[0].equals(row[0])) {
                    producer.send(run, new SendOptions().setPartitionKey(row[0]));
                    run = new ArrayList<>();
                }
            }
        }
    }

    static void read(EventHubClientBuilder builder) {
        var out = new PrintStream(System.out, true, UTF_8);
        try (var consumer = builder.consumerGroup("$Default").buildAsyncConsumerClient()) {
            consumer.getPartitionIds()
                .concatMap(consumer::getPartitionProperties)
                .filter(partition -> !partition.isEmpty())
                .concatMap(partition -> consumer.receiveFromPartition(partition.getId(), EventPosition.earliest())
                    .map(PartitionEvent::getData)
                    .takeUntil(event -> event.getSequenceNumber() == partition.getLastEnqueuedSequenceNumber()))
                .doOnNext(event -> out.println(String.join("\t",
                    event.getPartitionKey(),
                    (String) event.getProperties().get("origin"),
                    event.getContentType(),
                    Base64.getEncoder().encodeToString(event.getBody()))))
                .blockLast();
        }
    }
}
