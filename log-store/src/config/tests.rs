use super::*;

fn from_broker(given: &[(&str, &str)]) -> Result<LogConfig, ConfigError> {
    LogConfig::from_broker_settings(|name| {
        given.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
    })
}

#[test]
fn defaults_print_as_kafka_prints_them() {
    let never = "9223372036854775807";
    let expected = [
        ("cleanup.policy", "delete"),
        ("compression.type", "producer"),
        ("delete.retention.ms", "86400000"),
        ("file.delete.delay.ms", "60000"),
        ("flush.messages", never),
        ("flush.ms", never),
        ("index.interval.bytes", "4096"),
        ("max.compaction.lag.ms", never),
        ("max.message.bytes", "1048588"),
        ("message.timestamp.after.max.ms", "3600000"),
        ("message.timestamp.before.max.ms", never),
        ("message.timestamp.type", "CreateTime"),
        ("min.cleanable.dirty.ratio", "0.5"),
        ("min.compaction.lag.ms", "0"),
        ("min.insync.replicas", "1"),
        ("preallocate", "false"),
        ("retention.bytes", "-1"),
        ("retention.ms", "604800000"),
        ("segment.bytes", "1073741824"),
        ("segment.index.bytes", "10485760"),
        ("segment.jitter.ms", "0"),
        ("segment.ms", "604800000"),
        ("unclean.leader.election.enable", "false"),
    ];
    let config = LogConfig::kafka();
    let listed: Vec<_> =
        LogConfig::settings().iter().map(|s| (s.name, s.value_in(&config))).collect();
    assert_eq!(listed, expected.map(|(name, value)| (name, value.to_owned())));
}

#[test]
fn values_are_trimmed_and_come_back_in_one_form() {
    for (name, given, printed) in [
        ("cleanup.policy", "delete , compact", "compact,delete"),
        ("unclean.leader.election.enable", " TRUE", "true"),
        ("min.insync.replicas", " 2 ", "2"),
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("compression.type", "uncompressed", "uncompressed"),
    ] {
        let mut config = LogConfig::kafka();
        assert_eq!(config.set(name, given), Ok(Applied::Set));
        assert_eq!(config.get(name).unwrap(), printed);
    }
}

#[test]
fn a_bad_value_is_named_with_what_would_do_and_changes_nothing() {
    for (name, value, expected) in [
        ("retention.ms", "-2", "at least -1"),
        ("segment.bytes", "2147483648", "up to 2147483647"),
        ("min.cleanable.dirty.ratio", "NaN", "0 to 1"),
        ("cleanup.policy", "compact,", "compact, delete"),
        ("compression.type", "none", "uncompressed"),
        ("message.timestamp.difference.max.ms", "-1", "at least 0"),
    ] {
        let mut config = LogConfig::kafka();
        let message = config.set(name, value).unwrap_err().to_string();
        assert!(message.starts_with(name) && message.contains(expected), "{message}");
        assert_eq!(config, LogConfig::kafka());
    }
    assert_eq!(
        LogConfig::kafka().set("retention", "1"),
        Err(ConfigError::Unknown("retention".into()))
    );
}

#[test]
fn fields_set_directly_are_checked_too() {
    assert!(LogConfig { segment_ms: 0, ..LogConfig::default() }.validate().is_err());
    let lags =
        LogConfig { min_compaction_lag_ms: 2, max_compaction_lag_ms: 1, ..LogConfig::default() };
    assert!(lags.validate().is_err());
}

#[test]
fn settings_of_older_kafka_are_accepted() {
    let mut config = LogConfig::kafka();
    assert_eq!(config.set("message.format.version", "2.8"), Ok(Applied::Ignored));
    assert_eq!(config.set("message.downconversion.enable", "false"), Ok(Applied::Ignored));
    config.set("message.timestamp.difference.max.ms", "5").unwrap();
    assert_eq!(
        (config.message_timestamp_before_max_ms, config.message_timestamp_after_max_ms),
        (5, 5)
    );
}

#[test]
fn the_finest_broker_unit_wins() {
    let hours = ("log.retention.hours", "2");
    let retention = |given: &[_]| from_broker(given).unwrap().retention_ms;
    assert_eq!(retention(&[hours]), 7_200_000);
    assert_eq!(retention(&[hours, ("log.retention.minutes", "3")]), 180_000);
    assert_eq!(retention(&[hours, ("log.retention.ms", "4")]), 4);
    assert_eq!(retention(&[("log.retention.hours", "-1")]), -1);
    let message = from_broker(&[("log.roll.hours", "soon")]).unwrap_err().to_string();
    assert!(message.starts_with("log.roll.hours"), "{message}");
}
