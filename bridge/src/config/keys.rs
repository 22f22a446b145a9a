//! The tables of the connectors' keys. Parsing, the REST API's descriptions and the check of the
//! documentation all read them.

/// The class name that connector files give for a source.
pub const SOURCE_CLASS: &str = "com.crankuptheamps.kafka.AMPSKafkaSource";
/// The class name that connector files give for a sink.
pub const SINK_CLASS: &str = "com.crankuptheamps.kafka.AMPSKafkaSink";
pub(super) const BASIC_CLIENT_CLASS: &str = "com.crankuptheamps.kafka.AMPSBasicClientFunction";

/// The class name of the one transform.
pub const ROUTER_CLASS: &str = "org.apache.kafka.connect.transforms.RegexRouter";

/// The class names of the converters, neither of which changes a byte.
pub const CONVERTER_CLASSES: &[&str] = &[
    "org.apache.kafka.connect.converters.ByteArrayConverter",
    "org.apache.kafka.connect.storage.StringConverter",
];

/// One setting of a connector or transform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Key {
    /// Its name in a connector file.
    pub name: &'static str,
    /// The values that it takes.
    pub kind: Kind,
    /// What it means to leave it out.
    pub absent: Absent,
    /// The heading under which a form would show it.
    pub group: &'static str,
    /// One sentence on what it is. For a required key, this is also how to supply it.
    pub doc: &'static str,
}

/// The values that a [`Key`] takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Any text.
    Text,
    /// Any text, which is never shown.
    Secret,
    /// Items separated by commas.
    List,
    /// `true` or `false`, in any case.
    Flag,
    /// A whole number from the first bound to the second.
    Number(i64, i64),
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    /// One of these Java classes, with or without its package.
    Class(&'static [&'static str]),
}

/// What it means to leave a [`Key`] out, or empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absent {
    /// It is an error.
    Required,
    /// The key has no value.
    Unset,
    /// The key has this value.
    Means(&'static str),
}

use Absent::{Means, Required, Unset};
use Kind::{Choice, Class, Flag, List, Number, Secret, Text};

const INT_MAX: i64 = i32::MAX as i64;
/// Up to about thirty years, which can be added to any clock.
const MILLISECONDS: Kind = Number(0, 1_000_000_000_000);

macro_rules! keys {
    ($($group:literal { $($id:ident = $name:literal, $kind:expr, $absent:expr, $doc:literal;)* })*) => {
        $($(pub(in crate::config) const $id: &Key = &Key { name: $name, kind: $kind, absent: $absent, group: $group, doc: $doc };)*)*
    };
    ($(#[$meta:meta])* $table:ident { $($group:literal { $($id:ident = $name:literal, $kind:expr, $absent:expr, $doc:literal;)* })* }) => {
        keys! { $($group { $($id = $name, $kind, $absent, $doc;)* })* }
        $(#[$meta])*
        pub const $table: &[&Key] = &[$($($id,)*)*];
    };
}

keys! {
    /// The keys of a source connector, apart from those of its transforms and its topic settings.
    SOURCE_KEYS {
        "Common" {
            NAME = "name", Text, Required,
                "a name for the connector, such as orders-source";
            CLASS = "connector.class", Class(&[SOURCE_CLASS, SINK_CLASS]), Required,
                "the kind of connector: com.crankuptheamps.kafka.AMPSKafkaSource or AMPSKafkaSink";
            TASKS_MAX = "tasks.max", Number(1, 256), Means("1"),
                "how many tasks share the subscription; more than one needs taskFilter";
            KEY_CONVERTER = "key.converter", Class(CONVERTER_CLASSES), Unset,
                "the converter of keys, which changes no byte";
            VALUE_CONVERTER = "value.converter", Class(CONVERTER_CLASSES), Unset,
                "the converter of values, which are carried byte for byte";
            HEADER_CONVERTER = "header.converter", Class(CONVERTER_CLASSES), Unset,
                "the converter of headers, which changes no byte";
            TRANSFORMS = "transforms", List, Unset,
                "the names of the RegexRouter transforms, in the order in which they apply";
        }
        "Connection" {
            CLIENT_NAME = "clientName", Text, Required,
                "the name to log on to AMPS with, which no other client may be using";
            URI = "uri", List, Required,
                "the AMPS servers to try in turn, such as tcp://localhost:9007/amps/json";
            CLIENT_FACTORY = "clientFactoryClass", Class(&[BASIC_CLIENT_CLASS]), Means(BASIC_CLIENT_CLASS),
                "how the client is made, for which there is one choice";
            HEARTBEAT_INTERVAL = "heartbeatInterval", Number(1, 3600), Means("5"),
                "the seconds between heartbeats; a server that is silent for two is dropped";
        }
        "TLS" {
            CA = "ssl.ca.location", Text, Unset,
                "a PEM file of the authorities to trust, in place of the system's";
            TRUSTSTORE = "ssl.truststore.location", Text, Unset,
                "the same as ssl.ca.location, by Java's name";
            TRUSTED = "ssl.truststore.certificates", Text, Unset,
                "the authorities to trust, as PEM text";
            TRUSTSTORE_TYPE = "ssl.truststore.type", Choice(&["PEM"]), Means("PEM"),
                "the format of the truststore, for which there is one choice";
            CERTIFICATE = "ssl.certificate.location", Text, Unset,
                "a PEM file with the certificate to show to a server that asks for one";
            PRIVATE_KEY = "ssl.key.location", Text, Unset,
                "a PEM file with that certificate's private key";
            KEYSTORE = "ssl.keystore.location", Text, Unset,
                "one PEM file with both the private key and the certificate";
            CHAIN = "ssl.keystore.certificate.chain", Text, Unset,
                "the certificate, as PEM text";
            KEY_TEXT = "ssl.keystore.key", Secret, Unset,
                "the private key, as PEM text";
            KEYSTORE_TYPE = "ssl.keystore.type", Choice(&["PEM"]), Means("PEM"),
                "the format of the keystore, for which there is one choice";
            KEY_PASSWORD = "ssl.key.password", Secret, Unset,
                "the password of an encrypted private key";
            NAME_CHECK = "ssl.endpoint.identification.algorithm", Choice(&["https", "none"]), Means("https"),
                "whether the server's certificate must be for the host in uri (https) or not (none)";
            VERIFICATION = "enable.ssl.certificate.verification", Flag, Means("true"),
                "whether the server's certificate is checked at all";
            PROTOCOLS = "ssl.enabled.protocols", List, Unset,
                "the versions to speak, if not both TLSv1.3 and TLSv1.2";
            CIPHER_SUITES = "ssl.cipher.suites", List, Unset,
                "the cipher suites to offer, if not all";
        }
        "Subscription" {
            AMPS_TOPIC = "ampsTopic", Text, Required,
                "the AMPS topic to read, or a regular expression for several";
            COMMAND = "command",
                Choice(&["subscribe", "sow", "sow_and_subscribe", "delta_subscribe", "sow_and_delta_subscribe"]),
                Means("subscribe"),
                "the AMPS command that starts the flow of messages";
            FILTER = "filter", Text, Unset,
                "a content filter for AMPS to evaluate";
            TASK_FILTER = "taskFilter", Text, Unset,
                "each task's share, as a filter whose two %d become the task count and index";
            OPTIONS = "options", Text, Unset,
                "options for the AMPS command";
            SUBSCRIPTION_ID = "subscriptionId", Text, Unset,
                "the subscription's id; required with bookmark";
            CMD_TYPE_FILTER = "cmdTypeFilter", Number(1, INT_MAX), Means("32841"),
                "the commands to keep, as a sum of publish 1, sow 8, delta_publish 64 and oof 32768";
        }
        "Bookmarks" {
            BOOKMARK = "bookmark", Text, Unset,
                "where to start while no position is stored: EPOCH, NOW, MOST_RECENT, a bookmark or a time";
            BOOKMARK_STORE = "bookmarkStoreType", Choice(&["memory", "logged"]), Unset,
                "whether the position survives a restart (logged) or not (memory)";
            BOOKMARK_LOG = "bookmarkLog", Text, Unset,
                "the file that holds a copy of the position; required with logged";
            PRUNE_TIME = "pruneTimeThreshold", MILLISECONDS, Means("300000"),
                "the milliseconds between rewrites of the bookmark log; 0 never rewrites it";
            FAILOVER_REWIND = "failoverRewind", MILLISECONDS, Means("300000"),
                "how many milliseconds before its position a subscription resumes on another server";
        }
        "Queues" {
            IS_QUEUE = "isQueue", Text, Unset,
                "y if the topic is a queue, whose messages must be acknowledged";
            MAX_BACKLOG = "maxBacklog", Number(1, INT_MAX), Means("1"),
                "the most unacknowledged messages to ask AMPS for";
            ACK_BATCH_SIZE = "ackBatchSize", Number(1, 1_000_000), Means("3000"),
                "the most messages in one acknowledgement";
            ACK_TIMEOUT = "ackTimeout", MILLISECONDS, Means("60000"),
                "the most milliseconds that an acknowledgement is held back";
        }
        "Records" {
            KEY = "key", Text, Unset,
                "one key for every record, which gives one partition and one order";
            KEY_FIELD = "keyField", Text, Unset,
                "where each record's key comes from: sowKey, a JSON path, or a FIX or NVFIX tag";
            OOF_AS_TOMBSTONE = "oofAsTombstone", Flag, Means("false"),
                "whether an oof message becomes a null value; needs keyField";
            EVENT_HEADERS = "eventHeaders", List, Unset,
                "the properties of a message to copy into headers of its record";
            RECORD_TIMESTAMP = "recordTimestamp", Choice(&["arrival", "amps"]), Means("arrival"),
                "whether a record has the time of arrival or the time at which AMPS processed it";
            MAX_BATCH = "maxBatch", Number(1, 1_000_000), Means("1000"),
                "the most records in a batch";
            MAX_BUFFERS = "maxBuffers", Number(1, 100_000), Means("10"),
                "the most uncommitted batches before reading pauses";
            COMPRESSION = "producer.override.compression.type",
                Choice(&["none", "gzip", "snappy", "lz4", "zstd"]), Means("none"),
                "how batches are compressed";
        }
        "Topic Creation" {
            PARTITIONS = "topic.creation.default.partitions", Number(-1, INT_MAX), Means("-1"),
                "the partitions of a topic that the connector creates; -1 is the broker's default";
            REPLICATION_FACTOR = "topic.creation.default.replication.factor", Number(-1, i16::MAX as i64), Means("-1"),
                "the replicas of a topic that the connector creates; -1 is the broker's default";
        }
        "Error Handling" {
            TOLERANCE = "errors.tolerance", Choice(&["none", "all"]), Means("none"),
                "whether a message that cannot be stored fails the task (none) or is skipped (all)";
            DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name", Text, Unset,
                "the topic for skipped messages, which get headers that say why";
        }
    }
}

/// The keys that only a sink has, or that mean something else to it.
pub(super) mod sink {
    use super::*;

    keys! {
        "Common" {
            TASKS_MAX = "tasks.max", Number(1, 256), Means("1"),
                "how many tasks share the partitions";
            TOPICS = "topics", List, Unset,
                "the topics to read, unless topics.regex is given";
            TOPICS_REGEX = "topics.regex", Text, Unset,
                "a regular expression that matches the whole name of each topic to read";
            GROUP = "consumer.override.group.id", Text, Unset,
                "the consumer group that shows the progress, if not connect-NAME";
            OFFSET_RESET = "consumer.override.auto.offset.reset", Choice(&["earliest", "latest"]), Means("earliest"),
                "where to start in a partition that has no position";
        }
        "Publishing" {
            AMPS_TOPIC = "ampsTopic", Text, Required,
                "the AMPS topic to publish to when useTopicHeader is false";
            USE_TOPIC_HEADER = "useTopicHeader", Flag, Means("true"),
                "whether a record goes to the AMPS topic that is named like its own";
            MAX_BATCH = "maxBatch", Number(1, 1_000_000), Means("1000"),
                "the records in a batch, of which 256 may await their acknowledgement";
            FLUSH_TIMEOUT = "publishFlushTimeout", Number(-1, 1_000_000_000_000), Means("-1"),
                "the milliseconds that AMPS may persist nothing before the task reconnects; 0 and -1 set no limit";
            STORE_TYPE = "pubStoreType", Text, Unset,
                "accepted and not needed, since the log itself is the publish store";
            STORE_PATH = "pubStorePath", Text, Unset,
                "accepted and not needed, like pubStoreType";
            STORE_CAPACITY = "pubStoreInitialCap", Text, Unset,
                "accepted and not needed, like pubStoreType";
            PRUNE_TIME = "pruneTimeThreshold", Text, Unset,
                "accepted and not needed, like pubStoreType";
        }
        "Error Handling" {
            TOLERANCE = "errors.tolerance", Choice(&["none", "all"]), Means("none"),
                "whether a record that AMPS refuses fails the task (none) or is skipped (all)";
            DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name", Text, Unset,
                "the topic for skipped records, which get headers that say why";
            DEAD_LETTER_REPLICAS = "errors.deadletterqueue.topic.replication.factor", Number(-1, i16::MAX as i64), Means("-1"),
                "the replicas of that topic, if the connector creates it; -1 is the broker's default";
            LOG_BODY = "logMsgOnWriteError", Flag, Means("true"),
                "whether the log shows the start of a body that AMPS refused";
        }
    }
}

/// The keys of a sink connector, apart from those of its transforms.
#[rustfmt::skip]
pub const SINK_KEYS: &[&Key] = &[
    NAME, CLASS, sink::TASKS_MAX, KEY_CONVERTER, VALUE_CONVERTER, HEADER_CONVERTER, TRANSFORMS,
    sink::TOPICS, sink::TOPICS_REGEX, sink::GROUP, sink::OFFSET_RESET,
    CLIENT_NAME, URI, CLIENT_FACTORY, HEARTBEAT_INTERVAL,
    CA, TRUSTSTORE, TRUSTED, TRUSTSTORE_TYPE, CERTIFICATE, PRIVATE_KEY, KEYSTORE, CHAIN, KEY_TEXT,
    KEYSTORE_TYPE, KEY_PASSWORD, NAME_CHECK, VERIFICATION, PROTOCOLS, CIPHER_SUITES,
    sink::AMPS_TOPIC, sink::USE_TOPIC_HEADER, sink::MAX_BATCH, sink::FLUSH_TIMEOUT,
    sink::STORE_TYPE, sink::STORE_PATH, sink::STORE_CAPACITY, sink::PRUNE_TIME,
    sink::TOLERANCE, sink::DEAD_LETTER_TOPIC, sink::DEAD_LETTER_REPLICAS, sink::LOG_BODY,
];

keys! {
    /// The keys of a `RegexRouter`, each of which follows `transforms.NAME.`.
    ROUTER_KEYS {
        "Transforms" {
            ROUTER_REGEX = "regex", Text, Required,
                "a regular expression that matches the whole name of each topic to rename";
            ROUTER_REPLACEMENT = "replacement", Text, Required,
                "the new name, in which $1 is what the first group matched";
        }
    }
}

pub(super) const TRANSFORM_TYPE: &Key = &Key {
    name: "type",
    kind: Class(&[ROUTER_CLASS]),
    absent: Required,
    group: "Transforms",
    doc: "the kind of transform: org.apache.kafka.connect.transforms.RegexRouter",
};

/// Whether `given` names `class`. Connect lets the package go, and a last word that says what
/// kind of plugin it is.
pub fn names_class(given: &str, class: &str) -> bool {
    fn stem(name: &str) -> &str {
        ["Connector", "Converter"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))
            .unwrap_or(name)
    }
    given == class || stem(given) == stem(simple_name(class))
}

pub(super) fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}
