//! The commands that concern the connection itself: logon, heartbeat and flush.

use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Bookmark, Field, Message, Options, parse_interval};

use super::client::Identity;
use super::outbox::Reply;
use super::topic::stable_hash;
use super::{Call, ClientId, Instance, Refusal};

impl Instance {
    pub(super) fn logon(
        &mut self,
        id: ClientId,
        command: &Message<'_>,
        reply: &Reply,
    ) -> Result<(), Refusal> {
        let retries = self.faults.logon_retries;
        let client = self.client(id);
        if client.logon_attempts < retries {
            client.logon_attempts += 1;
            if let Some(ack) = reply.start(&mut client.outbox, "processed", "retry") {
                ack.finish(&[]);
            }
            return Ok(());
        }
        let identity = self.admit(command).inspect_err(|reason| {
            self.stats.failed_logons += 1;
            tracing::info!("refused a logon: {reason}");
        })?;
        tracing::info!("client {:?} logged on", identity.name);
        self.stats.logons += 1;

        let last = Bookmark::new(stable_hash(&identity.name), self.last_sequence(&identity.name));
        let config = self.config.clone();
        let client = self.client(id);
        let options =
            Options::parse(&command.text(Field::Options).unwrap_or_default()).unwrap_or_default();
        if let Some(interval) = options.get("ack_conflation").and_then(parse_interval) {
            client.persisted_interval = interval;
        }
        if let Some(ack) = reply.start(&mut client.outbox, "processed", "success") {
            ack.number(Field::Sequence, last.sequence)
                .bookmark(last)
                .text(Field::ClientName, &identity.name)
                .optional(
                    Field::Reason,
                    config.users.is_empty().then_some("authentication disabled"),
                )
                .text(Field::Version, &config.version)
                .finish(&[]);
        }
        client.identity = Some(Arc::new(identity));
        Ok(())
    }

    /// Checks the credentials, and evicts the same user's earlier connection under this name.
    fn admit(&mut self, logon: &Message<'_>) -> Result<Identity, Refusal> {
        let text = |field| logon.text(field).map(String::from).filter(|text| !text.is_empty());
        let user = text(Field::UserId);
        let expected = user.as_ref().and_then(|user| self.config.users.get(user));
        if !self.config.users.is_empty()
            && expected != Some(&text(Field::Password).unwrap_or_default())
        {
            return Err("auth failure");
        }
        let name = text(Field::ClientName).ok_or("client name required")?;
        if let Some((&id, holder)) = self.clients.iter().find(|(_, client)| client.name() == name) {
            if holder.identity.as_ref().is_some_and(|holder| holder.user != user) {
                return Err("name in use");
            }
            tracing::warn!("client {name:?} logged on again, which evicts its earlier connection");
            self.stats.evictions += 1;
            self.disconnect(id);
        }
        let message_type =
            text(Field::MessageType).unwrap_or_else(|| self.config.message_type.clone());
        Ok(Identity { name, user, message_type })
    }

    pub(super) fn heartbeat(&mut self, call: &Call<'_>) -> Result<(), Refusal> {
        let options = call.command.text(Field::Options).unwrap_or_default();
        match options.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["start", seconds, ..] => {
                let seconds = seconds
                    .parse::<u32>()
                    .ok()
                    .filter(|&seconds| seconds > 0)
                    .ok_or("invalid options")?;
                self.client(call.client).heartbeat = Some(Duration::from_secs(seconds.into()));
            }
            ["stop", ..] => self.client(call.client).heartbeat = None,
            ["beat", ..] => {
                self.stats.beats += 1;
                self.client(call.client).beats += 1;
            }
            _ => return Err("invalid options"),
        }
        call.reply.succeed(&mut self.client(call.client).outbox, "processed");
        Ok(())
    }

    /// Commands are processed in order, so there is nothing to wait for but durability.
    pub(super) fn flush(&mut self, Call { client, reply, .. }: &Call<'_>) {
        let client = self.client(*client);
        reply.succeed(&mut client.outbox, "processed");
        reply.succeed(&mut client.outbox, "completed");
        client.owe_persisted(reply, false);
    }
}
