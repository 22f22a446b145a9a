//! The configs that the nodes share, and the roster's way to and from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Cluster;
use crate::config::Checked;
use crate::worker::WorkerError;
use crate::worker::roster::Roster;
use crate::worker::store::Stored;

impl Cluster {
    /// Stores a change that was checked against the roster, unless any connector has changed since:
    /// the two might clash.
    pub(in crate::worker) async fn save(
        &self,
        name: &str,
        new: Option<Bytes>,
    ) -> Result<(), WorkerError> {
        let seen = self.configs.lock().clone();
        if seen.get(name) == new.as_ref() {
            return Ok(());
        }
        let swapped = self.peers.swap_config(name, Vec::from_iter(seen), new.clone()).await;
        let unsure = |cause| {
            let what = format!("the change to the connector {name:?} may not have been stored");
            WorkerError::Unavailable(format!("{what}: {cause}"))
        };
        match (swapped.map_err(unsure)?, new) {
            (true, Some(new)) => self.configs.lock().insert(name.to_owned(), new),
            (true, None) => self.configs.lock().remove(name),
            (false, _) => return Err(WorkerError::Overtaken(name.to_owned())),
        };
        Ok(())
    }

    /// Waits for the changes that other nodes have made, if the store can be reached.
    pub(in crate::worker) async fn catch_up(&self) {
        // A change that then rests on an old config is refused when it is saved.
        if self.peers.is_in_touch()
            && let Err(cause) = self.peers.catch_up().await
        {
            tracing::debug!("cannot get the latest connectors: {cause}");
        }
    }

    /// Makes the changes that have arrived.
    pub(in crate::worker) async fn follow(&self, roster: &Arc<Roster>) {
        let now = BTreeMap::from_iter(self.peers.configs());
        let before = std::mem::replace(&mut *self.configs.lock(), now.clone());
        for name in before.keys().filter(|name| !now.contains_key(*name)) {
            roster.remove(name).await;
        }
        let mut changed = Vec::new();
        for (name, value) in now.iter().filter(|(name, value)| before.get(*name) != Some(value)) {
            match Stored::decode(name, value) {
                Ok(stored) => changed.push(stored),
                Err(error) => tracing::error!("{error}"),
            }
        }
        // One may seem to clash with another only because that has not had its change yet.
        let mut clashing = Vec::new();
        for stored in changed {
            match roster.check(&stored.settings).await {
                Ok(checked) => roster.adopt(stored, Ok(checked)).await,
                Err(_) => clashing.push(stored),
            }
        }
        for stored in clashing {
            let checked = roster.check(&stored.settings).await;
            roster.adopt(stored, checked).await;
        }
    }

    /// Stores each file that differs from the last one of its name that any node was started with.
    /// One that is the same changes nothing, or every restart would undo a pause.
    pub(super) async fn add_files(
        &self,
        roster: &Arc<Roster>,
        files: &[Checked],
    ) -> Result<(), WorkerError> {
        self.follow(roster).await;
        for file in files {
            let (name, stored) = (file.settings.name(), Stored::of_file(&file.settings));
            while roster.get(name).map(|it| it.file_checksum).ok() != Some(stored.file_checksum) {
                let is_replacing = roster.get(name).is_ok();
                // The other files are about to replace their connectors, and agree with this one.
                let others = roster
                    .checked_but(|other| files.iter().any(|file| file.settings.name() == other));
                file.check_against(others.iter().map(Arc::as_ref))?;
                match self.save(name, Some(stored.encode())).await {
                    Ok(()) => {
                        if is_replacing {
                            tracing::warn!(
                                "connector {name}: this node's file replaces the cluster's config"
                            );
                        }
                        roster.adopt(stored.clone(), Ok(file.clone())).await;
                    }
                    Err(WorkerError::Overtaken(_)) => {
                        self.follow(roster).await;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
