use super::*;

fn interpret(text: &str) -> Result<ServerProperties, String> {
    ServerProperties::interpret(&Properties::parse(text).unwrap(), false)
        .map_err(|e| format!("{e:#}"))
}

fn settings(file: &ServerProperties) -> Vec<String> {
    file.settings.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

#[test]
fn a_combined_nodes_file_gives_its_directory_and_settings() {
    let text = "process.roles=broker,controller\n\
                broker.id=7\n\
                listeners=SSL://:9093\n\
                log.dirs=/var/lib/kafka\n\
                log.retention.hours=1\n\
                num.io.threads=8\n\
                log.retention.hours=24\n\
                num.io.threads=16\n";
    let file = interpret(text).unwrap();
    assert_eq!(file.data_dir().unwrap(), Some("/var/lib/kafka".into()));
    assert_eq!(settings(&file), ["node.id=7", "listeners=SSL://:9093", "log.retention.hours=24"]);
    assert_eq!(file.ignored, ["process.roles", "num.io.threads"]);
}

#[test]
fn a_clusters_replica_counts_and_java_providers_are_only_listed() {
    let file = interpret(
        "node.id=3\nbroker.id=-1\n\
         default.replication.factor=3\nmin.insync.replicas=2\n\
         config.providers=vault,env\n\
         config.providers.vault.class=com.example.VaultProvider\n\
         config.providers.env.param.allowlist.pattern=AMPS_.*\n",
    )
    .unwrap();
    let kept = [
        "node.id=3",
        "config.providers=env",
        "config.providers.env.param.allowlist.pattern=AMPS_.*",
    ];
    assert_eq!(settings(&file), kept);
    let ignored =
        ["default.replication.factor", "min.insync.replicas", "config.providers.vault.class"];
    assert_eq!(file.ignored, ignored);
}

#[cfg(feature = "etcd")]
#[test]
fn a_clusters_settings_are_kept_once_there_is_etcd() {
    let kept = ["etcd.endpoints=e1:2379", "min.insync.replicas=2", "inter.broker.listener.name=A"];
    assert_eq!(settings(&interpret(&kept.join("\n")).unwrap()), kept);
    assert_eq!(interpret(&kept[1..].join("\n")).unwrap().ignored.len(), 2);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (text, named) in [
        ("create.topic.policy.class.name=Mine", "create.topic.policy.class.name"),
        ("alter.config.policy.class.name=Mine", "alter.config.policy.class.name"),
        ("process.roles=controller", "a controller's file"),
        ("node.id=1\nbroker.id=2", "keep one"),
    ] {
        let refusal = interpret(text).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn a_directory_that_cannot_be_used_is_an_error_only_when_it_is_needed() {
    for text in ["log.dirs=/a,/b", "log.dir=${env:DATA}"] {
        let refusal = interpret(text).unwrap().data_dir().unwrap_err().to_string();
        assert!(refusal.contains("--data-dir"), "{refusal}");
    }
}
