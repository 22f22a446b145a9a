//! The client's side of a login.

use subtle::ConstantTimeEq;

use super::scram::{self, Hash, SaltedPassword};
use super::{Jaas, LoginError, Mechanism};
use crate::settings::given;
use crate::{Lookup, Secret, SettingError};

/// Other servers allow more than Kafka does. Past this, one could tie us up for seconds.
const MAX_ITERATIONS: u32 = 1_000_000;
/// No channel binding, and no acting as another user.
const HEADER: &str = "n,,";

/// Who to log in as, and how.
#[derive(Debug, Clone)]
pub struct Login {
    mechanism: Mechanism,
    user: String,
    password: Secret,
}

impl Login {
    /// A login by `mechanism`.
    pub fn new(mechanism: Mechanism, user: impl Into<String>, password: Secret) -> Self {
        Self { mechanism, user: user.into(), password }
    }

    /// Reads `sasl.mechanism`, and either `sasl.jaas.config` or, as in librdkafka, `sasl.username`
    /// and `sasl.password`.
    pub fn from_settings(lookup: Lookup<'_>) -> Result<Self, SettingError> {
        let mechanism =
            given(lookup, "sasl.mechanism").or_else(|| given(lookup, "sasl.mechanisms"));
        let mechanism = mechanism
            .ok_or_else(|| "it is missing; choose PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".to_owned())
            .and_then(|name| name.parse())
            .map_err(|reason| SettingError::new("sasl.mechanism", reason))?;
        let wrong = |reason| SettingError::new("sasl.jaas.config", reason);
        let (user, password) = match given(lookup, "sasl.jaas.config") {
            Some(line) => {
                let jaas = line.parse::<Jaas>().map_err(wrong)?;
                let user = jaas.option("username").map(|user| user.expose().to_owned());
                (user, jaas.option("password").cloned())
            }
            None => (given(lookup, "sasl.username"), lookup("sasl.password").map(Secret::from)),
        };
        let missing = "a username and a password are needed, here or in sasl.username and \
                       sasl.password";
        let (user, password) = user.zip(password).ok_or_else(|| wrong(missing))?;
        Ok(Self::new(mechanism, user, password))
    }

    /// The mechanism to ask the server for.
    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Begins a login, and gives the first message to send.
    pub fn start(&self) -> (Attempt, Vec<u8>) {
        self.start_with(scram::nonce())
    }

    pub(super) fn start_with(&self, nonce: String) -> (Attempt, Vec<u8>) {
        let Mechanism::Scram(hash) = self.mechanism else {
            let message = format!("\0{}\0{}", self.user, self.password.expose());
            return (Attempt(Awaits::Consent), message.into_bytes());
        };
        let bare = format!("n={},r={nonce}", scram::escape_name(&self.user));
        let message = format!("{HEADER}{bare}").into_bytes();
        (Attempt(Awaits::Challenge { hash, password: self.password.clone(), nonce, bare }), message)
    }
}

/// A login that is under way.
pub struct Attempt(Awaits);

enum Awaits {
    Consent,
    Challenge { hash: Hash, password: Secret, nonce: String, bare: String },
    Proof(Vec<u8>),
}

impl Attempt {
    /// Takes the server's answer, and gives the next message to send, or none if the login is done.
    /// SCRAM's first answer takes some milliseconds.
    pub fn step(&mut self, answer: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        match &self.0 {
            Awaits::Consent => Ok(None),
            Awaits::Challenge { hash, password, nonce, bare } => {
                let answer = scram::text(answer)?;
                let [both_nonces, salt, iterations] = scram::fields(answer, ["r", "s", "i"])?;
                if !both_nonces.starts_with(nonce) {
                    return Err(LoginError::Malformed("it belongs to another login"));
                }
                let allowed = *Hash::ITERATIONS.start()..=MAX_ITERATIONS;
                let iterations = (iterations.parse().ok().filter(|count| allowed.contains(count)))
                    .ok_or(LoginError::Malformed("the iteration count is out of range"))?;
                let (password, salt) = (password.expose().as_bytes(), scram::decode(salt)?);
                let salted = SaltedPassword::with_salt(*hash, password, salt, iterations);
                let credential = salted.credential();

                let signed = format!("c={},r={both_nonces}", scram::encode(HEADER.as_bytes()));
                let transcript = format!("{bare},{answer},{signed}");
                let mask = hash.sign(&credential.stored_key, &transcript);
                let proof = scram::encode(&scram::xor(&salted.client_key(), &mask));
                self.0 = Awaits::Proof(hash.sign(&credential.server_key, &transcript));
                Ok(Some(format!("{signed},p={proof}").into_bytes()))
            }
            Awaits::Proof(expected) => {
                let answer = scram::text(answer)?;
                if answer.starts_with("e=") {
                    return Err(LoginError::Credentials);
                }
                let [proof] = scram::fields(answer, ["v"])?;
                match scram::decode(proof)?.ct_eq(expected).into() {
                    true => Ok(None),
                    false => Err(LoginError::Impostor),
                }
            }
        }
    }
}
