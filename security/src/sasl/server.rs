//! The server's side of a login.

use super::scram::{self, Credential, Hash};
use super::{LoginError, Mechanism};
use crate::Secret;

/// A server keeps SCRAM's first message until the second, and anyone can send one.
const MAX_FIRST_BYTES: usize = 8 << 10;

/// Who may log in.
pub trait Users {
    /// The password that the configuration gives this user, for PLAIN.
    fn password(&self, user: &str) -> Option<Secret>;
    /// This user's stored credential.
    fn credential(&self, user: &str, hash: Hash) -> Option<Credential>;
}

/// One client's login, as the server sees it.
pub struct Gate {
    mechanism: Mechanism,
    /// The name that the client has claimed.
    user: Option<String>,
    challenge: Option<Challenge>,
}

/// What follows from a client's message.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The answer to send.
    pub reply: Vec<u8>,
    /// Whether the client has now proved that it is [`Gate::user`].
    pub is_done: bool,
}

/// What SCRAM's first round leaves for its second.
struct Challenge {
    credential: Credential,
    header: String,
    nonce: String,
    transcript: String,
}

impl Gate {
    /// A login by `mechanism`.
    pub fn new(mechanism: Mechanism) -> Self {
        Self { mechanism, user: None, challenge: None }
    }

    /// Who the client says that it is.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Takes the client's next message. For PLAIN that can take some milliseconds.
    pub fn step(&mut self, message: &[u8], users: &dyn Users) -> Result<Step, LoginError> {
        let message = scram::text(message)?;
        let (reply, is_done) = match (self.mechanism, self.challenge.take()) {
            (Mechanism::Plain, _) => (self.plain(message, users).map(|()| String::new())?, true),
            (Mechanism::Scram(hash), None) => (self.challenge(hash, message, users)?, false),
            (Mechanism::Scram(hash), Some(challenge)) => (challenge.check(hash, message)?, true),
        };
        Ok(Step { reply: reply.into_bytes(), is_done })
    }

    /// A user who has no password in the configuration is checked against a SCRAM credential.
    fn plain(&mut self, message: &str, users: &dyn Users) -> Result<(), LoginError> {
        let [acting_as, user, password] = message.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return Err(LoginError::Malformed("expected three fields"));
        };
        self.user = Some(user.to_owned());
        let password = password.as_bytes();
        let stored = |hash| Some(users.credential(user, hash)?.is_for_password(hash, password));
        let is_right = match users.password(user) {
            Some(known) => known.matches(password),
            None => Hash::ALL.into_iter().filter_map(stored).any(|is_right| is_right),
        };
        if password.is_empty() || !is_right {
            return Err(LoginError::Credentials);
        }
        if acting_as.is_empty() || acting_as == user { Ok(()) } else { Err(LoginError::OtherUser) }
    }

    fn challenge(
        &mut self,
        hash: Hash,
        message: &str,
        users: &dyn Users,
    ) -> Result<String, LoginError> {
        if message.len() > MAX_FIRST_BYTES {
            return Err(LoginError::Malformed("the first message is over 8 KiB"));
        }
        let ["n" | "y", acting_as, bare] = message.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return Err(LoginError::Malformed("expected a header without channel binding"));
        };
        let [escaped_user, their_nonce] = scram::fields(bare, ["n", "r"])?;
        let user = self.user.insert(scram::unescape_name(escaped_user)?);
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(escaped_user) {
            return Err(LoginError::OtherUser);
        }
        let credential = users.credential(user, hash).ok_or(LoginError::Credentials)?;
        let nonce = format!("{their_nonce}{}", scram::nonce());
        let (salt, iterations) = (scram::encode(&credential.salt), credential.iterations);
        let reply = format!("r={nonce},s={salt},i={iterations}");
        let header = scram::encode(&message.as_bytes()[..message.len() - bare.len()]);
        let transcript = format!("{bare},{reply}");
        self.challenge = Some(Challenge { credential, header, nonce, transcript });
        Ok(reply)
    }
}

impl Challenge {
    fn check(self, hash: Hash, message: &str) -> Result<String, LoginError> {
        let (signed, proof) =
            message.rsplit_once(",p=").ok_or(LoginError::Malformed("the proof is missing"))?;
        let [header, nonce] = scram::fields(signed, ["c", "r"])?;
        // Before 2.6.1, librdkafka puts its own nonce in front a second time.
        if header != self.header || !nonce.ends_with(&self.nonce) {
            return Err(LoginError::Malformed("it belongs to another login"));
        }
        let transcript = format!("{},{signed}", self.transcript);
        let (proof, mask) =
            (scram::decode(proof)?, hash.sign(&self.credential.stored_key, &transcript));
        if proof.len() != mask.len()
            || !self.credential.is_for_key(hash, &scram::xor(&proof, &mask))
        {
            return Err(LoginError::Credentials);
        }
        Ok(format!("v={}", scram::encode(&hash.sign(&self.credential.server_key, &transcript))))
    }
}
