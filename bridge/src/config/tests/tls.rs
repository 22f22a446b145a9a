use super::*;

const TCPS: (&str, &str) = ("uri", "tcps://amps:9007/amps/json");

fn identity() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["amps".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

#[test]
fn tls_keys_without_tls_and_weakened_checks_are_reported() {
    let error = check(&[("ssl.ca.location", "ca.pem")]).unwrap_err().to_string();
    assert!(error.starts_with("ssl.ca.location: secures nothing"), "{error}");
    let warning = check(&[("ssl.truststore.type", "JKS")]).unwrap().warnings.to_string();
    assert!(warning.contains("ssl.truststore.type: secures nothing"), "{warning}");

    let certificate = identity().0;
    let trusting = [TCPS, ("ssl.truststore.certificates", &certificate)];
    assert!(config(&trusting).tls.is_some() && config(&[]).tls.is_none());
    for (change, warning) in [
        (("enable.ssl.certificate.verification", "FALSE"), "lets anyone pose"),
        (("ssl.endpoint.identification.algorithm", "none"), "with a trusted certificate"),
        (("ssl.endpoint.identification.algorithm", ""), "leaves the check on"),
        (("uri", "tcps://a:1,tcp://b:1"), "a failover can go without TLS"),
    ] {
        let warnings = check(&[&trusting[..], &[change]].concat()).unwrap().warnings.to_string();
        assert!(warnings.contains(warning), "{warnings}");
    }
}

#[test]
fn only_a_connector_file_learns_why_a_path_cannot_be_used() {
    let files = Files::new();
    let paths = [
        (files.0.path().join("missing"), "No such file"),
        (files.0.path().to_owned(), "not a regular file"),
        (files.write("text", "hunter2"), "it is not PEM"),
        (files.write("key", identity().1), "it has no certificate"),
    ];
    let mut over_rest = std::collections::BTreeSet::new();
    for (path, cause) in &paths {
        let changes = [TCPS, ("ssl.ca.location", path.to_str().unwrap())];
        let error = files.error(&[files.connector("c", &changes)]);
        assert!(error.starts_with("c:7: ssl.ca.location: ") && error.contains(cause), "{error}");
        over_rest.insert(check(&changes).unwrap_err().to_string());
    }
    assert_eq!(over_rest.len(), 1, "{over_rest:?}");
}

#[test]
fn a_private_key_is_never_shown_even_under_the_wrong_name() {
    let (certificate, key) = identity();
    let secret = key.lines().nth(1).unwrap();
    let good = [
        TCPS,
        ("ssl.truststore.certificates", &certificate),
        ("ssl.keystore.certificate.chain", &certificate),
        ("ssl.keystore.key", &key),
        ("ssl.key.password", secret),
    ];
    assert!(!format!("{:?}", config(&good)).contains(secret));
    for name in SOURCE_KEYS.iter().filter(|key| key.group == "TLS").map(|key| key.name) {
        let changes = [&good[..], &[(name, &key)]].concat();
        let problems = check(&changes).map_or_else(|problems| problems, |it| it.warnings);
        let shown = format!("{:?} {problems}", settings(&changes));
        assert!(!shown.contains(&secret[..40]), "{name}: {shown}");
    }
}
