package com.crankuptheamps.kafka;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Importance;
import org.apache.kafka.common.config.ConfigDef.Type;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * A stand-in for 60East's connector, so that a real Kafka Connect worker can be sent the very
 * requests that amphour is sent. It has only the class name in common and never talks to AMPS: a
 * task writes one record, or fails if it is given a filter.
 */
public class AMPSKafkaSource extends SourceConnector {
    private Map<String, String> settings;

    @Override
    public String version() {
        return "1.0";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef()
                .define("clientName", Type.STRING, Importance.HIGH, "The name to log on with.")
                .define("uri", Type.STRING, Importance.HIGH, "The AMPS server.")
                .define("ampsTopic", Type.STRING, Importance.HIGH, "The topic to read.")
                .define("maxBatch", Type.INT, 1000, Importance.LOW, "The most records in a batch.");
    }

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public Class<? extends Task> taskClass() {
        return OneRecord.class;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return Collections.nCopies(count, settings);
    }

    @Override
    public boolean alterOffsets(Map<String, String> settings, Map<Map<String, ?>, Map<String, ?>> offsets) {
        return true;
    }

    @Override
    public void stop() {}

    /** The task. */
    public static class OneRecord extends SourceTask {
        private String topic;
        private boolean written;

        @Override
        public String version() {
            return "1.0";
        }

        @Override
        public void start(Map<String, String> settings) {
            if (settings.containsKey("filter")) {
                throw new ConnectException("bad filter");
            }
            topic = settings.get("ampsTopic");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            if (written) {
                Thread.sleep(50);
                return null;
            }
            written = true;
            return List.of(new SourceRecord(
                    Map.of("task", 0), Map.of("bookmark", "1|1|"), topic, Schema.STRING_SCHEMA, "{}"));
        }

        @Override
        public void stop() {}
    }
}
