use super::*;
use crate::Secret;

const SCRAM_256: Mechanism = Mechanism::Scram(Hash::Sha256);
const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

/// `admin` is in the configuration, and `a,b=c` has stored credentials.
struct Known;

impl Users for Known {
    fn password(&self, user: &str) -> Option<Secret> {
        (user == "admin").then(|| "configured".into())
    }

    fn credential(&self, user: &str, hash: Hash) -> Option<Credential> {
        let salted = || SaltedPassword::with_salt(hash, "störed".as_bytes(), b"salt".into(), 4096);
        (user == "a,b=c").then(|| salted().credential())
    }
}

/// Runs a login, and lets `tamper` change the client's second message.
fn log_in_with(login: &Login, tamper: impl Fn(String) -> String) -> Result<String, LoginError> {
    let (mut gate, (mut attempt, mut message)) = (Gate::new(login.mechanism()), login.start());
    loop {
        let step = gate.step(&message, &Known)?;
        let next = attempt.step(&step.reply)?;
        assert_eq!(next.is_none(), step.is_done);
        let Some(next) = next else { return Ok(gate.user().unwrap().to_owned()) };
        message = tamper(String::from_utf8(next).unwrap()).into_bytes();
    }
}

fn log_in(mechanism: Mechanism, user: &str, password: &str) -> Result<String, LoginError> {
    log_in_with(&Login::new(mechanism, user, password.into()), |message| message)
}

#[test]
fn each_mechanism_admits_the_right_password_and_no_other() {
    for mechanism in Mechanism::ALL {
        assert_eq!(log_in(mechanism, "a,b=c", "störed").as_deref(), Ok("a,b=c"));
        for (user, password) in [("a,b=c", "stored"), ("a,b=c", ""), ("nobody", "störed")] {
            assert_eq!(log_in(mechanism, user, password), Err(LoginError::Credentials));
        }
    }
    assert_eq!(log_in(Mechanism::Plain, "admin", "configured").as_deref(), Ok("admin"));
    assert_eq!(log_in(Mechanism::Plain, "admin", "guess"), Err(LoginError::Credentials));
}

#[test]
fn the_client_computes_the_example_of_rfc_7677() {
    let login = Login::new(SCRAM_256, "user", "pencil".into());
    let (mut attempt, first) = login.start_with("rOprNGfwEbeRWgbNEkqO".into());
    assert_eq!(first, b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
    let nonce = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let last = attempt.step(format!("{nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096").as_bytes());
    let expected = format!("c=biws,{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_eq!(last, Ok(Some(expected.into_bytes())));
    let wrong = attempt.step(b"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(wrong, Err(LoginError::Impostor));
    assert_eq!(attempt.step(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(None));
}

#[test]
fn a_recorded_login_cannot_be_replayed() {
    let (mut attempt, first) = Login::new(SCRAM_256, "a,b=c", "störed".into()).start();
    let challenge = Gate::new(SCRAM_256).step(&first, &Known).unwrap();
    let last = attempt.step(&challenge.reply).unwrap().unwrap();
    let mut other = Gate::new(SCRAM_256);
    other.step(&first, &Known).unwrap();
    assert_eq!(
        other.step(&last, &Known),
        Err(LoginError::Malformed("it belongs to another login"))
    );
}

#[test]
fn a_proof_that_is_cut_short_proves_nothing() {
    let login = Login::new(SCRAM_256, "a,b=c", "störed".into());
    for cut in [4, 44] {
        let outcome = log_in_with(&login, |message| message[..message.len() - cut].to_owned());
        assert_eq!(outcome, Err(LoginError::Credentials));
    }
}

#[test]
fn a_client_cannot_leave_a_large_nonce_with_the_server() {
    let login = Login::new(SCRAM_256, "a,b=c", "guess".into());
    let step = |bytes| Gate::new(SCRAM_256).step(&login.start_with("n".repeat(bytes)).1, &Known);
    assert!(step(8000).is_ok());
    assert_eq!(step(8200), Err(LoginError::Malformed("the first message is over 8 KiB")));
}

#[test]
fn nobody_may_act_as_another_user() {
    let step = |mechanism, message: &str| Gate::new(mechanism).step(message.as_bytes(), &Known);
    assert!(step(Mechanism::Plain, "admin\0admin\0configured").unwrap().is_done);
    assert_eq!(step(Mechanism::Plain, "root\0admin\0configured"), Err(LoginError::OtherUser));
    assert_eq!(step(SCRAM_256, "n,a=admin,n=a=2Cb=3Dc,r=x"), Err(LoginError::OtherUser));
}

#[test]
fn a_server_cannot_weaken_or_stall_the_client() {
    for iterations in ["1", "4095", "1000001", "-1", ""] {
        let (mut attempt, _) = Login::new(SCRAM_256, "u", "p".into()).start_with("n".into());
        let refusal = attempt.step(format!("r=nm,s=c2FsdA==,i={iterations}").as_bytes());
        assert_eq!(refusal, Err(LoginError::Malformed("the iteration count is out of range")));
    }
}

#[test]
fn a_jaas_line_is_read_in_each_way_that_people_write_it() {
    let options = r#"username=admin  password = "a \"b\";c" user_x.y='it\'s' "user_a b"="""#;
    for end in [";", " ;\n", ""] {
        let jaas: Jaas = format!(" {PLAIN_MODULE} REQUIRED {options}{end}").parse().unwrap();
        let values = ["username", "password", "user_x.y", "user_a b"];
        let values = values.map(|name| jaas.option(name).unwrap().expose());
        assert_eq!(values, ["admin", "a \"b\";c", "it's", ""]);
    }
}

#[test]
fn a_wrong_setting_is_named_and_no_password_is_quoted() {
    let refusal = |mechanism: &str, jaas: &str| {
        let mut lookup = |key| match key {
            "sasl.mechanism" => Some(mechanism.to_owned()),
            "sasl.jaas.config" => Some(jaas.to_owned()),
            _ => None,
        };
        let refusal = Login::from_settings(&mut lookup).unwrap_err();
        assert!(!refusal.reason.contains("hunter2"));
        refusal.key
    };
    assert_eq!(refusal("GSSAPI", ""), "sasl.mechanism");
    assert_eq!(refusal("", ""), "sasl.mechanism");
    for jaas in [
        format!("{PLAIN_MODULE} required username=\"a\" password=\"hunter2;"),
        format!("{PLAIN_MODULE} required password=\"hunter2\";"),
        format!("{PLAIN_MODULE} hunter2 username=a password=b;"),
        "com.example.hunter2 required username=a password=b;".into(),
    ] {
        assert_eq!(refusal("PLAIN", &jaas), "sasl.jaas.config");
    }
}
