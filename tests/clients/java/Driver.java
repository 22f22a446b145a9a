import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import sun.misc.Signal;

/** Apache Kafka's Java client. The commands are described in ../README.md. */
public class Driver {
    static final Map<String, Object> config = new HashMap<>();
    static volatile boolean stopping;

    public static void main(String[] args) throws Exception {
        // A shutdown hook could not make the exit status say whether leaving went well.
        Signal.handle(new Signal("TERM"), signal -> stopping = true);
        config.put("bootstrap.servers", args[1]);
        switch (args[0]) {
            case "produce" -> produce(args[2]);
            case "consume" -> consume(args[2], args[3], args[4]);
            case "transact" -> transact(args[2], args[3]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static KafkaProducer<String, String> producer() {
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    static KafkaConsumer<String, String> consumer() {
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static void produce(String topic) throws Exception {
        try (var producer = producer()) {
            var acks = new ArrayList<Future<?>>();
            for (var line : new String(System.in.readAllBytes(), UTF_8).lines().toList()) {
                var words = line.split(" ", 2);
                acks.add(producer.send(new ProducerRecord<>(topic, words[0], words[1])));
            }
            for (var ack : acks) {
                ack.get();
            }
        }
    }

    static void consume(String topic, String group, String protocol) {
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        config.put("isolation.level", "read_committed");
        config.put("auto.commit.interval.ms", 100);
        if (protocol.equals("consumer")) {
            config.put("group.protocol", "consumer");
        } else {
            config.put("heartbeat.interval.ms", 200);
        }
        if (protocol.equals("cooperative")) {
            config.put("partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
        }
        try (var consumer = consumer()) {
            consumer.subscribe(List.of(topic));
            var held = "";
            while (!stopping) {
                var records = consumer.poll(Duration.ofMillis(50));
                var holding = consumer.assignment().stream()
                    .map(each -> " " + each.partition()).sorted().collect(Collectors.joining());
                if (!holding.equals(held)) {
                    System.out.println("holding" + holding);
                    held = holding;
                }
                for (var r : records) {
                    System.out.printf("record %d %d %s %s%n", r.partition(), r.offset(), r.key(), r.value());
                }
            }
        }
    }

    static void transact(String topic, String group) throws Exception {
        ConsumerGroupMetadata metadata;
        config.put("group.id", group);
        try (var consumer = consumer()) {
            metadata = consumer.groupMetadata();
        }
        config.put("transactional.id", group);
        try (var producer = producer()) {
            producer.initTransactions();
            long offset = 0;
            for (var name : List.of("first", "second", "doomed")) {
                producer.beginTransaction();
                for (var partition : List.of(0, 1)) {
                    producer.send(new ProducerRecord<>(topic, partition, name, name)).get();
                }
                var offsets = Map.of(new TopicPartition(group, 0), new OffsetAndMetadata(++offset));
                producer.sendOffsetsToTransaction(offsets, metadata);
                if (name.equals("doomed")) {
                    producer.abortTransaction();
                } else {
                    producer.commitTransaction();
                }
            }
        }
    }
}
