use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const KEY: &str = "ssl.keystore.key";
const CHAIN: &str = "ssl.keystore.certificate.chain";
const TRUST: &str = "ssl.truststore.certificates";

type Given = Vec<(&'static str, String)>;
type Authority = CertifiedIssuer<'static, KeyPair>;

fn params(subject: &[(DnType, &str)]) -> CertificateParams {
    let mut params = CertificateParams::new(["broker.test".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    subject.iter().for_each(|(kind, value)| params.distinguished_name.push(kind.clone(), *value));
    params
}

fn authority_with(mut params: CertificateParams) -> Authority {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn authority(name: &str) -> Authority {
    authority_with(params(&[(DnType::CommonName, name)]))
}

fn issue(authority: &Authority, subject: &[(DnType, &str)]) -> Given {
    let key = KeyPair::generate().unwrap();
    let certificate = params(subject).signed_by(&key, authority).unwrap();
    vec![(KEY, key.serialize_pem()), (CHAIN, certificate.pem())]
}

fn leaf(authority: &Authority) -> Given {
    issue(authority, &[(DnType::CommonName, "leaf")])
}

fn with(mut given: Given, key: &'static str, value: impl Into<String>) -> Given {
    given.insert(0, (key, value.into()));
    given
}

fn lookup(given: &Given) -> impl FnMut(&'static str) -> Option<String> {
    |key| given.iter().find(|(name, _)| *name == key).map(|(_, value)| value.clone())
}

/// The subject that the server sees, or what the side that objects says.
async fn meet(server: &Given, client: &Given, host: &str) -> Result<Option<String>, String> {
    let acceptor = Acceptor::from_settings(&mut lookup(server)).unwrap();
    let connector = Connector::from_settings(&mut lookup(client)).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let accepted = acceptor.accept(listener.accept().await.unwrap().0);
    let (connected, accepted) = tokio::join!(connector.connect(host, socket), accepted);
    let mut client = connected.map_err(|error| error.to_string())?;
    let mut server = accepted.map_err(|error| error.to_string())?;
    client.write_u8(7).await.and(client.flush().await).unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 7);
    Ok(server.peer_subject().unwrap())
}

#[tokio::test]
async fn a_client_checks_the_authority_and_the_name_unless_told_not_to() {
    let (ours, other) = (authority("ours"), authority("other"));
    let (server, trusting) = (leaf(&ours), vec![(TRUST, ours.pem())]);
    assert_eq!(meet(&server, &trusting, "broker.test").await, Ok(None));
    assert!(
        meet(&server, &trusting, "127.0.0.1").await.unwrap_err().contains("not valid for name")
    );

    let any_name = with(trusting, "ssl.endpoint.identification.algorithm", "");
    assert_eq!(meet(&server, &any_name, "127.0.0.1").await, Ok(None));
    let refusal = meet(&leaf(&other), &any_name, "broker.test").await.unwrap_err();
    assert!(refusal.contains("not signed by an authority in the truststore"), "{refusal}");

    let careless = vec![("enable.ssl.certificate.verification", "false".into())];
    assert_eq!(meet(&leaf(&other), &careless, "127.0.0.1").await, Ok(None));
}

#[tokio::test]
async fn a_self_signed_server_is_trusted_by_name_and_within_its_dates() {
    let own = |it: &Authority| {
        vec![(KEY, it.key().serialize_pem()), (CHAIN, it.pem()), (TRUST, it.pem())]
    };
    let both = own(&authority("self"));
    assert_eq!(meet(&both, &both, "broker.test").await, Ok(None));
    assert!(meet(&both, &both, "other.test").await.unwrap_err().contains("not valid for name"));

    let mut old = params(&[(DnType::CommonName, "old")]);
    old.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let both = own(&authority_with(old));
    assert!(meet(&both, &both, "broker.test").await.unwrap_err().contains("Expired"));
}

#[tokio::test]
async fn a_client_certificate_is_checked_as_ssl_client_auth_says() {
    let (ours, other) = (authority("ours"), authority("other"));
    let trusting = |given| with(given, TRUST, ours.pem());
    let (known, stranger, bare) = (trusting(leaf(&ours)), trusting(leaf(&other)), trusting(vec![]));
    for (mode, admits_bare) in [("required", false), ("requested", true)] {
        let server = with(trusting(leaf(&ours)), "ssl.client.auth", mode);
        assert_eq!(meet(&server, &known, "broker.test").await, Ok(Some("CN=leaf".into())));
        assert!(meet(&server, &stranger, "broker.test").await.is_err());
        assert_eq!(meet(&server, &bare, "broker.test").await.ok(), admits_bare.then_some(None));
    }
}

#[tokio::test]
async fn a_subject_is_written_as_java_writes_it() {
    let ours = authority("ours");
    let subject = [
        (DnType::CustomDnType(vec![2, 5, 4, 5]), "42"),
        (DnType::OrganizationName, "Firm, Inc. "),
        (DnType::CommonName, "zoë=#1"),
    ];
    let server = with(with(leaf(&ours), TRUST, ours.pem()), "ssl.client.auth", "required");
    let client = with(issue(&ours, &subject), TRUST, ours.pem());
    let seen = meet(&server, &client, "broker.test").await.unwrap().unwrap();
    assert_eq!(seen, r"CN=zoë\=\#1,O=Firm\, Inc.\ ,2.5.4.5=#0c023432");
}

#[tokio::test]
async fn pem_is_read_from_one_file_or_two_or_with_its_lines_joined() {
    let (ours, dir) = (authority("ours"), tempfile::tempdir().unwrap());
    let file = |name: &str, text: String| {
        std::fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    let [(_, key), (_, chain)] = &leaf(&ours)[..] else { unreachable!() };
    let client = vec![("ssl.ca.location", file("ca", format!("\u{feff}{}", ours.pem())))];
    for server in [
        vec![(
            "ssl.keystore.location",
            file("both", format!("{chain}{key}").replace('\n', "\r\n")),
        )],
        vec![
            ("ssl.key.location", file("key", key.clone())),
            ("ssl.certificate.location", file("crt", chain.clone())),
        ],
        vec![(KEY, key.replace('\n', " ")), (CHAIN, chain.replace('\n', ""))],
    ] {
        assert_eq!(meet(&server, &client, "broker.test").await, Ok(None));
    }
}

#[tokio::test]
async fn versions_and_suites_can_be_narrowed() {
    let ours = authority("ours");
    let client = |key, value: &str| with(vec![(TRUST, ours.pem())], key, value);
    let server = with(leaf(&ours), "ssl.enabled.protocols", "TLSv1.1, TLSv1.2");
    assert!(
        meet(&server, &client("ssl.enabled.protocols", "TLSv1.2"), "broker.test").await.is_ok()
    );
    assert!(
        meet(&server, &client("ssl.enabled.protocols", "TLSv1.3"), "broker.test").await.is_err()
    );
    let server = with(leaf(&ours), "ssl.cipher.suites", "TLS_AES_256_GCM_SHA384");
    for (suite, agrees) in [("TLS_AES_256_GCM_SHA384", true), ("TLS_AES_128_GCM_SHA256", false)] {
        let met = meet(&server, &client("ssl.cipher.suites", suite), "broker.test").await;
        assert_eq!(met.is_ok(), agrees);
    }
}

#[test]
fn a_setting_that_cannot_work_is_named_and_no_key_is_quoted() {
    let ours = authority("ours");
    let (good, other) = (leaf(&ours), leaf(&ours));
    let line_of_key = good[0].1.lines().nth(1).unwrap();
    let cases = [
        (vec![], "ssl.keystore.location: it is missing"),
        (with(good.clone(), "ssl.keystore.type", "JKS"), "ssl.keystore.type: only PEM is read"),
        (with(good.clone(), "ssl.client.auth", "required"), "ssl.client.auth: give ssl.truststore"),
        (with(good.clone(), "ssl.client.auth", "yes"), "choose from none, requested, required"),
        (with(good.clone(), "ssl.enabled.protocols", "TLSv1"), "at least one of TLSv1.3, TLSv1.2"),
        (with(good.clone(), CHAIN, other[1].1.clone()), "does not belong to the first certificate"),
        (with(good.clone(), KEY, &good[0].1[..100]), "it has no private key that can be read"),
        (with(good.clone(), CHAIN, good[0].1.clone()), "it has no certificate"),
        (good[..1].to_vec(), "the certificate for this key is not given"),
        (vec![("ssl.keystore.location", good[0].1.clone())], "expected a path"),
        (vec![("ssl.keystore.location", "Cargo.toml".into())], "Cargo.toml: it is not PEM"),
        (vec![("ssl.keystore.location", "absent.pem".into())], "absent.pem: No such file"),
    ];
    for (given, expected) in cases {
        let refusal = Acceptor::from_settings(&mut lookup(&given)).unwrap_err().to_string();
        assert!(refusal.contains(expected) && !refusal.contains(line_of_key), "{refusal}");
    }
}
