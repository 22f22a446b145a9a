//! SCRAM's keys, and the pieces that its messages are made of.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

use super::LoginError;
use crate::Secret;

/// The hash function under a SCRAM mechanism.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Hash {
    /// SCRAM-SHA-256.
    Sha256,
    /// SCRAM-SHA-512.
    Sha512,
}

impl Hash {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];
    /// The iteration counts that Kafka takes.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

    /// Its number in Kafka's requests and metadata.
    pub fn code(self) -> i8 {
        match self {
            Self::Sha256 => 1,
            Self::Sha512 => 2,
        }
    }

    /// The hash that has this [`code`](Self::code).
    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| hash.code() == code)
    }

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Self::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Self::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub(super) fn sign(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), text.as_bytes()).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }
}

/// A password as AlterUserScramCredentials carries it. It is enough to log in with.
#[derive(Clone)]
#[non_exhaustive]
pub struct SaltedPassword {
    /// The hash that it was made with.
    pub hash: Hash,
    /// Random bytes.
    pub salt: Vec<u8>,
    /// How often the hash was applied.
    pub iterations: u32,
    /// The result.
    pub bytes: Vec<u8>,
}

impl SaltedPassword {
    /// Salts `password` with a new salt. That takes a few milliseconds.
    pub fn new(hash: Hash, password: &Secret, iterations: u32) -> Self {
        Self::with_salt(hash, password.expose().as_bytes(), nonce().into_bytes(), iterations)
    }

    /// What a client has salted.
    pub fn from_parts(hash: Hash, salt: Vec<u8>, iterations: u32, bytes: Vec<u8>) -> Self {
        Self { hash, salt, iterations, bytes }
    }

    /// Like Kafka, this takes the password's UTF-8 as it is, without SASLprep.
    pub(super) fn with_salt(hash: Hash, password: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        let (hmac, derivation) = hash.algorithms();
        let mut bytes = vec![0; hmac.digest_algorithm().output_len()];
        let rounds = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(derivation, rounds, &salt, password, &mut bytes);
        Self { hash, salt, iterations, bytes }
    }

    /// What a server keeps of it.
    pub fn credential(&self) -> Credential {
        let stored_key = self.hash.digest(&self.client_key());
        let server_key = self.hash.sign(&self.bytes, "Server Key");
        Credential::from_parts(self.salt.clone(), self.iterations, stored_key, server_key)
    }

    pub(super) fn client_key(&self) -> Vec<u8> {
        self.hash.sign(&self.bytes, "Client Key")
    }
}

/// What a server keeps of a password. It is not enough to log in with, but guesses can be tried
/// against it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Credential {
    /// Random bytes.
    pub salt: Vec<u8>,
    /// How often the hash was applied.
    pub iterations: u32,
    /// Checks a client's proof.
    pub stored_key: Vec<u8>,
    /// Makes the server's proof.
    pub server_key: Vec<u8>,
}

impl Credential {
    /// A credential as it was stored.
    pub fn from_parts(
        salt: Vec<u8>,
        iterations: u32,
        stored_key: Vec<u8>,
        server_key: Vec<u8>,
    ) -> Self {
        Self { salt, iterations, stored_key, server_key }
    }

    pub(super) fn is_for_key(&self, hash: Hash, client_key: &[u8]) -> bool {
        hash.digest(client_key).ct_eq(&self.stored_key).into()
    }

    pub(super) fn is_for_password(&self, hash: Hash, password: &[u8]) -> bool {
        let salted = SaltedPassword::with_salt(hash, password, self.salt.clone(), self.iterations);
        self.is_for_key(hash, &salted.client_key())
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

pub(super) fn nonce() -> String {
    let random = ring::rand::generate::<[u8; 24]>(&SystemRandom::new());
    encode(&random.expect("the operating system has random numbers").expose())
}

pub(super) fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

pub(super) fn encode(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Result<Vec<u8>, LoginError> {
    BASE64.decode(text).map_err(|_| LoginError::Malformed("a field is not base64"))
}

pub(super) fn text(message: &[u8]) -> Result<&str, LoginError> {
    str::from_utf8(message).map_err(|_| LoginError::Malformed("it is not UTF-8"))
}

/// The values of the fields that `message` starts with, whose names must be `names`. Any that
/// follow are extensions, and are passed over.
pub(super) fn fields<'a, const N: usize>(
    message: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], LoginError> {
    let (mut values, mut found) = ([""; N], message.split(','));
    for (value, name) in values.iter_mut().zip(names) {
        let field = found.next().and_then(|field| field.strip_prefix(name)?.strip_prefix('='));
        *value = field.ok_or(LoginError::Malformed("a field is missing or out of place"))?;
    }
    Ok(values)
}

pub(super) fn escape_name(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(super) fn unescape_name(escaped: &str) -> Result<String, LoginError> {
    let name = escaped.replace("=2C", ",").replace("=3D", "=");
    match !name.is_empty() && escape_name(&name) == escaped {
        true => Ok(name),
        false => Err(LoginError::Malformed("the username is empty or wrongly escaped")),
    }
}
