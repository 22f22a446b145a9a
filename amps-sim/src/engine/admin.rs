//! What the simulator's owner can see and do that no client can.

use amps_proto::Spelling;

use super::Instance;
use super::queue::Queue;
use crate::faults::Cut;
use crate::{ClientInfo, Faults, QueueStats, Received, Stats, Stored};

/// The log of commands forgets its oldest entries past this size.
const COMMAND_LOG_BYTES: usize = 16 << 20;

impl Instance {
    pub(crate) fn stats(&self) -> Stats {
        self.stats
    }

    pub(crate) fn message_type(&self) -> &str {
        &self.config.message_type
    }

    pub(crate) fn clients(&self) -> Vec<ClientInfo> {
        self.clients.values().filter_map(super::client::Client::info).collect()
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (&str, QueueStats)> {
        self.queues.iter().map(|queue| (queue.topic.name.as_str(), queue.stats()))
    }

    pub(crate) fn journaled(&self) -> Vec<Stored> {
        self.journal.iter().map(|record| record.to_stored()).collect()
    }

    pub(crate) fn sow_records(&self, name: &str) -> Vec<Stored> {
        let sows = self.sows.values().filter(|(topic, _)| topic.name == name);
        sows.flat_map(|(_, sow)| sow.iter()).map(|record| record.to_stored()).collect()
    }

    pub(crate) fn commands(&self) -> Vec<Received> {
        self.command_log.iter().cloned().collect()
    }

    pub(super) fn log_command(&mut self, command: Received) {
        self.command_log_bytes += command.size();
        self.command_log.push_back(command);
        while let Some(oldest) =
            self.command_log.pop_front_if(|_| self.command_log_bytes > COMMAND_LOG_BYTES)
        {
            self.command_log_bytes -= oldest.size();
        }
    }

    pub(crate) fn faults(&self) -> Faults {
        self.faults
    }

    pub(crate) fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        let spelling = self.spelling();
        for client in self.clients.values_mut() {
            (client.outbox.spelling, client.single_acks.spelling) = (spelling, spelling);
        }
        self.wake_all();
    }

    pub(super) fn spelling(&self) -> Spelling {
        if self.faults.long_names { Spelling::Long } else { Spelling::Usual }
    }

    pub(crate) fn arm(&mut self, cut: Cut) {
        self.cut = Some(cut);
    }

    pub(crate) fn disconnect_all(&mut self) {
        while let Some((&id, _)) = self.clients.first_key_value() {
            self.disconnect(id);
        }
    }

    pub(crate) fn send_to_all(&mut self, frame: &[u8]) {
        let length = u32::try_from(frame.len()).expect("a frame is under 4 GiB");
        for client in self.clients.values_mut().filter(|client| client.identity.is_some()) {
            client.outbox.bytes.extend(length.to_be_bytes().iter().chain(frame));
        }
        self.wake_all();
    }

    pub(crate) fn trim_journal(&mut self, keep: usize) {
        self.journal.trim_to(keep);
    }

    /// Queues live in the transaction log, so they go with it. A SOW has files of its own.
    pub(crate) fn rebuild_journal(&mut self) {
        self.disconnect_all();
        self.journal.trim_to(0);
        self.sequences.clear();
        self.unsent = self.unsent.take().map(|_| Default::default());
        for queue in &mut self.queues {
            *queue = Queue::new(queue.topic.clone(), queue.config.clone());
        }
    }
}
