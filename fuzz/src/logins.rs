//! SASL messages on both sides, JAAS lines, mapping rules, and keys and certificates in PEM.

use std::sync::LazyLock;

use security::sasl::{Credential, Gate, Hash, Jaas, Login, Mechanism, SaltedPassword, Users};
use security::tls::Acceptor;
use security::{MappingRules, Secret};

use crate::input::{parts, seed, texts};

const SERVER: u8 = 0;
const CLIENT: u8 = 1;
const JAAS: u8 = 2;
const RULES: u8 = 3;
const PEM: u8 = 4;

/// In a message, stands for the nonce that the other side has just sent.
const NONCE: &str = "NONCE";
const PASSWORD: &str = "hunter2";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

/// Nobody gets in without the password, no server passes without it, and no error quotes a key.
pub fn check(input: &[u8]) {
    match input {
        [SERVER, messages @ ..] => Mechanism::ALL.into_iter().for_each(|it| server(it, messages)),
        [CLIENT, answers @ ..] => client(answers),
        [JAAS, rest @ ..] => jaas(texts(rest)),
        [RULES, rest @ ..] => rules(texts(rest)),
        [PEM, rest @ ..] => pem(texts(rest)),
        _ => {}
    }
}

struct Alice;

impl Users for Alice {
    fn password(&self, user: &str) -> Option<Secret> {
        (user == "alice").then(|| PASSWORD.into())
    }

    fn credential(&self, user: &str, hash: Hash) -> Option<Credential> {
        let salted = SaltedPassword::from_parts(hash, b"salt".into(), 1, PASSWORD.into());
        (user == "alice").then(|| salted.credential())
    }
}

fn server(mechanism: Mechanism, messages: &[u8]) {
    let (mut gate, mut reply) = (Gate::new(mechanism), Vec::new());
    for message in parts(messages) {
        let step = gate.step(&with_nonce(message, &reply), &Alice);
        let is_right = mechanism == Mechanism::Plain
            && [&b"\0alice\0hunter2"[..], b"alice\0alice\0hunter2"].contains(&message);
        assert_eq!(step.as_ref().is_ok_and(|step| step.is_done), is_right);
        let Ok(step) = step else { return };
        assert_eq!(gate.user(), Some("alice"));
        reply = step.reply;
    }
}

fn client(answers: &[u8]) {
    let login = Login::new(Mechanism::Scram(Hash::Sha256), "alice", PASSWORD.into());
    let (mut attempt, mut sent) = login.start();
    for answer in parts(answers) {
        let Ok(next) = attempt.step(&with_nonce(answer, &sent)) else { return };
        sent = next.expect("a server passed without the password");
    }
}

fn with_nonce(message: &[u8], last: &[u8]) -> Vec<u8> {
    let last = String::from_utf8_lossy(last);
    match (str::from_utf8(message), last.split(',').find_map(|field| field.strip_prefix("r="))) {
        (Ok(text), Some(nonce)) => text.replacen(NONCE, nonce, 1).into_bytes(),
        _ => message.to_vec(),
    }
}

fn jaas([line, password]: [String; 2]) {
    if line.parse::<Jaas>().is_ok() {
        assert!(line.trim_start().starts_with("org.apache.kafka.common.security."));
    }
    let escaped = password.replace('\\', "\\\\").replace('"', "\\\"");
    let jaas: Jaas = format!("{MODULE} required password=\"{escaped}\";").parse().unwrap();
    assert_eq!(jaas.option("password").unwrap().expose(), password);
}

/// A rule at the end matters only if no other matches.
fn rules([text, subject]: [String; 2]) {
    let Ok(rules) = text.parse::<MappingRules>() else { return };
    let text = text.trim_end();
    let longer = format!("{},DEFAULT", text.strip_suffix(',').unwrap_or(text));
    let user = longer.parse::<MappingRules>().unwrap().user(&subject);
    assert_eq!(user, rules.user(&subject).or(Some(subject)));
}

fn pem([key, certificates]: [String; 2]) {
    let accepted = Acceptor::from_settings(&mut |name| match name {
        "ssl.keystore.key" => Some(key.clone()),
        "ssl.keystore.certificate.chain" | "ssl.truststore.certificates" => {
            Some(certificates.clone())
        }
        "ssl.key.password" => Some(PASSWORD.into()),
        "ssl.client.auth" => Some("required".into()),
        _ => None,
    });
    match accepted {
        Ok(_) => assert!(key.contains("PRIVATE KEY") && certificates.contains("CERTIFICATE")),
        Err(error) => {
            let mut runs = key.split(|c: char| !c.is_ascii_alphanumeric());
            assert!(!runs.any(|run| run.len() > 40 && error.reason.contains(run)), "{error}");
        }
    }
}

/// A login by each mechanism, and a setting of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    static IDENTITY: LazyLock<[String; 2]> = LazyLock::new(|| {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        [made.signing_key.serialize_pem(), made.cert.pem()]
    });
    let proof = format!("{}=", "A".repeat(43));
    let [key, certificate] = &*IDENTITY;
    vec![
        seed(SERVER, &["\0alice\0hunter2"]),
        seed(SERVER, &["n,,n=alice,r=abc,x=y", &format!("c=biws,r={NONCE},p={proof}")]),
        seed(SERVER, &["y,a=a=2Cb=3D,n=a=2Cb=3D,r=abc"]),
        seed(CLIENT, &[&format!("r={NONCE}x,s=c2FsdA==,i=4096"), &format!("v={proof}")]),
        seed(JAAS, &[&format!("{MODULE} required username=a password = 'b\\n' x=\"\";"), "\\\""]),
        seed(RULES, &["RULE:^CN=(?<n>[a-z]*),OU=(b)$/$1\\/${n}$2/L, RULE:x/y/U", "CN=a,OU=b"]),
        seed(PEM, &*IDENTITY),
        seed(PEM, &[key.replace('\n', " "), certificate.replace('\n', "")]),
        seed(PEM, &[&key.replace("PRIVATE", "ENCRYPTED PRIVATE"), certificate]),
    ]
}
