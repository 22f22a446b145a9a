import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class OrdersTest {
    @RegisterExtension final Amphour broker = new Amphour("--topic=orders:1");

    @Test
    void anOrderSurvivesAChangeOfLeader() throws Exception {
        broker.post("faults", """
                {"api":"Produce","error":"NOT_LEADER_OR_FOLLOWER","times":2}""");

        Map<String, Object> config = Map.of("bootstrap.servers", broker.bootstrapServers());
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(config, text, text)) {
            producer.send(new ProducerRecord<>("orders", "buy 100")).get();
        }

        assertEquals(3, broker.get("requests?api=Produce").getAsJsonArray().size());
        assertEquals(1, broker.get("topics/orders/records").getAsJsonArray().size());
    }
}
