import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * The cheapest source there can be: it reads no socket and parses nothing. Its task numbers copies
 * of the setting "message" without end, and sends them to the setting "topic".
 */
public class MadeUpSource extends SourceConnector {
    private Map<String, String> settings;

    @Override
    public String version() {
        return "1.0";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public Class<? extends Task> taskClass() {
        return Counter.class;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return List.of(settings);
    }

    @Override
    public void stop() {}

    /** The task. */
    public static class Counter extends SourceTask {
        /** The default of the AMPS connector's maxBatch. */
        private static final int RECORDS_A_POLL = 1000;
        private static final Map<String, Integer> PARTITION = Map.of("task", 0);

        private String topic;
        private byte[] message;
        private int lastDigit;
        private long count;

        @Override
        public String version() {
            return "1.0";
        }

        @Override
        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            message = settings.get("message").getBytes(StandardCharsets.US_ASCII);
            lastDigit = settings.get("message").indexOf("\",") - 1;
        }

        @Override
        public List<SourceRecord> poll() {
            count += RECORDS_A_POLL;
            Map<String, Long> offset = Map.of("count", count);
            List<SourceRecord> records = new ArrayList<>(RECORDS_A_POLL);
            while (records.size() < RECORDS_A_POLL) {
                records.add(new SourceRecord(PARTITION, offset, topic, Schema.BYTES_SCHEMA, message.clone()));
                for (int digit = lastDigit; ++message[digit] > '9'; digit--) {
                    message[digit] = '0';
                }
            }
            return records;
        }

        @Override
        public void stop() {}
    }
}
