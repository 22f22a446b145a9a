import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * For each client.properties that is named, produces to its "topic" as many "bytes" as it says and
 * reads them back in a group. It prints the file's name and "ok", or the exception that came.
 */
public class Logins {
    private static final int RECORD_BYTES = 100_000;

    public static void main(String[] files) throws Exception {
        for (var file : files) {
            var settings = new Properties();
            try (var reader = Files.newBufferedReader(Path.of(file))) {
                settings.load(reader);
            }
            var outcome = "ok";
            try {
                roundTrip(settings);
            } catch (ExecutionException wrapped) {
                outcome = wrapped.getCause().getClass().getSimpleName();
            } catch (KafkaException refusal) {
                outcome = refusal.getClass().getSimpleName();
            }
            System.out.println(Path.of(file).getFileName() + " " + outcome);
        }
    }

    private static void roundTrip(Properties settings) throws Exception {
        var topic = (String) settings.remove("topic");
        var all = new byte[Integer.parseInt((String) settings.remove("bytes"))];
        new Random(1).nextBytes(all);
        var values = new ArrayList<byte[]>();
        for (var at = 0; at < all.length; at += RECORD_BYTES) {
            values.add(Arrays.copyOfRange(all, at, Math.min(all.length, at + RECORD_BYTES)));
        }

        var serializer = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(settings, serializer, serializer)) {
            var sent = new ArrayList<Future<?>>();
            values.forEach(value -> sent.add(producer.send(new ProducerRecord<>(topic, value))));
            for (var each : sent) {
                each.get();
            }
        }

        settings.put("group.id", topic);
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", "50");
        settings.put("max.partition.fetch.bytes", "50000000");
        var deserializer = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, deserializer, deserializer)) {
            consumer.subscribe(List.of(topic));
            for (var expected = values.iterator(); expected.hasNext(); ) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    if (!Arrays.equals(record.value(), expected.next())) {
                        throw new AssertionError(topic + " differs at " + record.offset());
                    }
                }
            }
        }
    }
}
