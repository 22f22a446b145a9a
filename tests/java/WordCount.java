import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * {@code BOOTSTRAP STATE_DIR}: counts the words of the topic "lines", exactly once, and writes each
 * new count to the topic "counts".
 */
public class WordCount {
    public static void main(String[] args) {
        var config = new Properties();
        config.put("application.id", "word-count");
        config.put("bootstrap.servers", args[0]);
        config.put("state.dir", args[1]);
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // With no cache every single step is written, so a repeat or a gap cannot hide.
        config.put("statestore.cache.max.bytes", 0);

        var builder = new StreamsBuilder();
        builder.<String, String>stream("lines")
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word)
            .count()
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts");

        var streams = new KafkaStreams(builder.build(), config);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
