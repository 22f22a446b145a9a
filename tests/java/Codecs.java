import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Apache Kafka's clients with their default settings, on topics that are named after a codec.
 *
 * <p>{@code produce BOOTSTRAP CODEC...} sends the "KEY VALUE" lines of standard input to each topic,
 * with the key also in a header. {@code consume BOOTSTRAP CODEC...} prints "TOPIC KEY VALUE" lines.
 */
public class Codecs {
    public static void main(String[] args) throws Exception {
        var lines = new String(System.in.readAllBytes(), UTF_8).lines().toList();
        for (var codec : List.of(args).subList(2, args.length)) {
            switch (args[0]) {
                case "produce" -> produce(args[1], codec, lines);
                case "consume" -> consume(args[1], codec);
                default -> throw new IllegalArgumentException(args[0]);
            }
        }
    }

    static void produce(String bootstrap, String codec, List<String> lines) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "compression.type", codec);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            var acks = new ArrayList<Future<RecordMetadata>>();
            for (var line : lines) {
                var words = line.split(" ", 2);
                var record = new ProducerRecord<>(codec, words[0], words[1]);
                record.headers().add("copy", words[0].getBytes(UTF_8));
                acks.add(producer.send(record));
            }
            for (int i = 0; i < acks.size(); i++) {
                if (acks.get(i).get().offset() != i) {
                    throw new AssertionError("record " + i + " went to " + acks.get(i).get());
                }
            }
        }
    }

    static void consume(String bootstrap, String topic) {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap);
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < end) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(topic + " " + record.key() + " " + record.value());
                }
            }
        }
    }
}
