import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Copies a topic exactly once under each group protocol, to `java-PROTOCOL`. Every fourth
 * transaction is aborted and done again. Arguments: BOOTSTRAP TOPIC.
 */
public class Copier {
    public static void main(String[] args) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (var protocol : List.of("classic", "consumer")) {
            new Thread(() -> copy(args[0], args[1], protocol)).start();
        }
    }

    static void copy(String bootstrap, String topic, String protocol) {
        var name = "java-" + protocol;
        Map<String, Object> reading = Map.of(
            "bootstrap.servers", bootstrap, "group.id", name, "group.protocol", protocol,
            "auto.offset.reset", "earliest", "enable.auto.commit", false);
        Map<String, Object> writing = Map.of("bootstrap.servers", bootstrap, "transactional.id", name);
        var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        consumer.subscribe(List.of(topic));
        for (var count = 1; ; ) {
            var records = consumer.poll(Duration.ofMillis(100));
            if (records.isEmpty()) {
                continue;
            }
            producer.beginTransaction();
            for (var record : records) {
                producer.send(new ProducerRecord<>(name, record.partition(), null, record.value()));
            }
            var isKept = count++ % 4 != 0;
            try {
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            } catch (CommitFailedException rebalanced) {
                isKept = false;
            }
            if (isKept) {
                producer.commitTransaction();
                continue;
            }
            producer.flush();
            producer.abortTransaction();
            for (var partition : records.partitions()) {
                consumer.seek(partition, records.records(partition).get(0).offset());
            }
        }
    }
}
