use super::*;

fn interpret(text: &str) -> Result<ServerProperties, String> {
    ServerProperties::interpret(&Properties::parse(text).unwrap()).map_err(|e| format!("{e:#}"))
}

/// Each listener's address, with the one that it advertises.
fn addresses(text: &str) -> Vec<String> {
    let describe = |listener: &ClientListener| match &listener.advertise {
        Some(advertised) => format!("{} as {advertised}", listener.listen),
        None => listener.listen.to_string(),
    };
    interpret(text).unwrap().listeners.iter().map(describe).collect()
}

fn settings(file: &ServerProperties) -> Vec<String> {
    file.settings.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

#[test]
fn a_combined_nodes_file_gives_its_client_listener_directory_and_settings() {
    let text = "process.roles=broker,controller\n\
                broker.id=7\n\
                listeners=CONTROLLER://:9093, INSIDE://:9092\n\
                advertised.listeners=CONTROLLER://c:9093,INSIDE://kafka.internal:19092\n\
                controller.listener.names=CONTROLLER\n\
                listener.security.protocol.map=CONTROLLER:SSL,INSIDE:PLAINTEXT\n\
                log.dirs=/var/lib/kafka\n\
                log.retention.hours=1\n\
                num.io.threads=8\n\
                log.retention.hours=24\n\
                num.io.threads=16\n";
    let file = interpret(text).unwrap();
    assert_eq!(addresses(text), ["0.0.0.0:9092 as kafka.internal:19092"]);
    assert_eq!(file.data_dir().unwrap(), Some("/var/lib/kafka".into()));
    assert_eq!(settings(&file), ["node.id=7", "log.retention.hours=24"]);
    assert_eq!(file.ignored, ["process.roles", "num.io.threads"]);
}

#[test]
fn a_listener_may_be_implied_or_given_in_parts() {
    for (text, expected) in [
        ("advertised.listeners=PLAINTEXT://k1:19092", "0.0.0.0:9092 as k1:19092"),
        ("port=6667", "0.0.0.0:6667"),
        ("host.name=::1", "[::1]:9092"),
        ("port=6667\nadvertised.host.name=k1", "0.0.0.0:6667 as k1:6667"),
        ("host.name=k1\nadvertised.port=1", "k1:9092 as k1:1"),
        ("port=6667\nlisteners=plaintext://k1:1", "k1:1"),
        ("listeners=PLAINTEXT://k1:1,SSL://k1:2\ncontrol.plane.listener.name=SSL", "k1:1"),
    ] {
        assert_eq!(addresses(text), [expected], "{text}");
    }
    assert_eq!(addresses("zookeeper.connect=z1:2181"), [""; 0]);
}

#[test]
fn a_clusters_replica_counts_and_java_providers_are_only_listed() {
    let file = interpret(
        "node.id=3\nbroker.id=-1\n\
         default.replication.factor=3\nmin.insync.replicas=2\n\
         authorizer.class.name=\nssl.keystore.password=${vault:kafka:password}\n\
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
    let ignored = [
        "default.replication.factor",
        "min.insync.replicas",
        "authorizer.class.name",
        "ssl.keystore.password",
        "config.providers.vault.class",
    ];
    assert_eq!(file.ignored, ignored);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (text, named) in [
        ("listeners=PLAINTEXT://:9092,SSL://:9093", "uses SSL"),
        ("listeners=A://:1\nlistener.security.protocol.map=A:SASL_PLAINTEXT", "SASL_PLAINTEXT"),
        ("port=1\nlistener.security.protocol.map=PLAINTEXT:SSL", "uses SSL"),
        ("listeners=A://:1\nlistener.security.protocol.map=A:PLAINTEXT,a:SSL", "uses SSL"),
        ("advertised.listeners=SASL_SSL://k1:9093", "uses SASL_SSL"),
        ("listeners=INSIDE://:1", "put INSIDE:PLAINTEXT in"),
        ("authorizer.class.name=Standard", "authorizer.class.name"),
        ("create.topic.policy.class.name=Mine", "create.topic.policy.class.name"),
        ("alter.config.policy.class.name=Mine", "alter.config.policy.class.name"),
        ("max.connections.per.ip=0", "firewall"),
        ("process.roles=controller", "a controller's file"),
        ("node.id=1\nbroker.id=2", "keep one"),
        ("listeners=PLAINTEXT://host", "listeners: expected HOST:PORT"),
        ("listeners=\"PLAINTEXT://:9092\"", "unquoted"),
        ("advertised.listeners=k1:9092", "expected NAME://HOST:PORT"),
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
