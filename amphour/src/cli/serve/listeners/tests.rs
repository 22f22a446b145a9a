use properties::Properties;

use super::*;

/// Each listener's protocol and address, with the one that it advertises.
fn listeners(file: &str, set: &[(&str, &str)], flags: &[&str]) -> Result<Vec<String>, String> {
    let file = Properties::parse(file).unwrap();
    let in_file = file.entries().iter().map(|entry| (&*entry.key, &*entry.value)).collect();
    let given = Given { in_file, by_flag: set.iter().copied().collect() };
    let flags: Vec<_> = flags.iter().map(|flag| parse(flag).unwrap()).collect();
    let mut config = ServerConfig::new("/");
    configure(&flags, None, &given, &mut config).map_err(|error| format!("{error:#}"))?;

    let all = [(config.listen, config.advertise)].into_iter().chain(config.more_listeners);
    let describe =
        |((listen, advertise), security): ((Address, Option<Address>), ListenerSecurity)| {
            let advertised = advertise.map(|address| format!(" as {address}")).unwrap_or_default();
            format!("{} {listen}{advertised}", security.protocol())
        };
    Ok(all.zip(config.security).map(describe).collect())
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
        ("zookeeper.connect=z1:2181", "127.0.0.1:9092"),
    ] {
        assert_eq!(listeners(text, &[], &[]).unwrap(), [format!("PLAINTEXT {expected}")], "{text}");
    }
}

#[test]
fn a_combined_nodes_file_gives_its_client_listener() {
    let text = "listeners=CONTROLLER://:9093, INSIDE://:9092\n\
                advertised.listeners=CONTROLLER://c:9093,INSIDE://kafka.internal:19092\n\
                controller.listener.names=CONTROLLER\n\
                listener.security.protocol.map=CONTROLLER:SSL,INSIDE:SASL_PLAINTEXT\n";
    let expected = ["SASL_PLAINTEXT 0.0.0.0:9092 as kafka.internal:19092"];
    assert_eq!(listeners(text, &[], &[]).unwrap(), expected);
    assert_eq!(listeners(text, &[("listeners", "INSIDE://:9092")], &[]).unwrap(), expected);
}

#[test]
fn a_flag_moves_a_listener_and_opens_it_only_by_name() {
    let secured = "listeners=SASL_PLAINTEXT://:9093";
    assert_eq!(listeners(secured, &[], &["k:1"]).unwrap(), ["SASL_PLAINTEXT k:1"]);
    assert_eq!(
        listeners(secured, &[], &["PLAINTEXT://k:1=a:2"]).unwrap(),
        ["PLAINTEXT k:1 as a:2"]
    );

    let mixed = "listeners=PLAINTEXT://localhost:9092,SASL_PLAINTEXT://:9093";
    let refusal = listeners(mixed, &[], &["k:1"]).unwrap_err();
    assert!(refusal.ends_with("as in --listen SASL_PLAINTEXT://k:1"), "{refusal}");
    let open = "listeners=A://:1,B://:2\nlistener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT";
    assert_eq!(listeners(open, &[], &["k:1"]).unwrap(), ["PLAINTEXT k:1"]);
}

#[test]
fn a_flag_that_secures_nothing_is_refused() {
    let mechanisms = ("sasl.enabled.mechanisms", "PLAIN");
    assert!(listeners("", &[mechanisms], &[]).unwrap_err().contains("no listener is secured"));
    let secured = ["SASL_PLAINTEXT://k:1"];
    let refusal = listeners("", &[("sasl.enabled.mechanism", "PLAIN")], &secured).unwrap_err();
    assert!(refusal.starts_with("no listener has a use for sasl.enabled.mechanism;"), "{refusal}");

    let stronger = ("listener.name.sasl_plaintext.sasl.enabled.mechanisms", "SCRAM-SHA-256");
    listeners("ssl.keystore.location=unused.jks", &[mechanisms, stronger], &secured).unwrap();
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (text, named) in [
        ("listeners=PLAINTEXT://:9092,SSL://:9093", "ssl.keystore.location: it is missing"),
        ("port=1\nlistener.security.protocol.map=PLAINTEXT:SSL", "ssl.keystore.location"),
        ("listeners=A://:1\nlistener.security.protocol.map=A:PLAINTEXT,a:SSL", "twice"),
        ("advertised.listeners=SASL_SSL://k1:9093", "SASL_SSL, which is not in listeners"),
        ("listeners=INSIDE://:1", "add INSIDE:PLAINTEXT"),
        ("listeners=SSL://:1\nssl.keystore.location=${vault:a:b}", "cannot resolve ${vault:a:b}"),
        ("listeners=PLAINTEXT://host", "listeners: expected HOST:PORT"),
        ("listeners=\"PLAINTEXT://:9092\"", "unquoted"),
        ("advertised.listeners=k1:9092", "expected NAME://HOST:PORT"),
    ] {
        let refusal = listeners(text, &[], &[]).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}
