//! Passes a position on to new tasks when the topic, the filter or the number of tasks changes.
//!
//! Tasks stop at different places, and only AMPS knows which messages were whose. Successors that
//! began at the furthest would lose messages, and at the nearest would repeat some. So each former
//! task first catches up, under its own filter, to the *cut*: the furthest that any of them got
//! with each publisher. The successors take the cut as their floors.

use amps_proto::Bookmark;

use super::SourceError;
use super::ledger::{Position, Sequences, raise};
use super::mode::Mode;
use super::storage::{Checkpoint, Checkpoints, Share, Stamp};
use crate::config::SourceConfig;

/// Whether these are the checkpoints of exactly the tasks that `config` asks for.
pub(super) fn fits(checkpoints: &Checkpoints, config: &SourceConfig) -> bool {
    let fits =
        |it: &Checkpoint| it.mode == Mode::of(config) && it.share == Share::of(config, it.task);
    checkpoints.keys().copied().eq(0..config.tasks) && checkpoints.values().all(fits)
}

/// The furthest that any of these settled checkpoints has got with each publisher.
pub(super) fn cut(former: &Checkpoints) -> Sequences {
    let mut cut = Sequences::new();
    for checkpoint in former.values() {
        let reached =
            checkpoint.position.sequences().into_iter().chain(checkpoint.layout.highest_marks());
        reached
            .for_each(|(publisher, sequence)| raise(&mut cut, Bookmark::new(publisher, sequence)));
    }
    cut
}

/// Whether messages at or below the cut may still be this task's to store.
pub(super) fn is_behind(checkpoint: &Checkpoint, cut: &Sequences) -> bool {
    let mut cut = cut.iter().map(|(&publisher, &sequence)| Bookmark::new(publisher, sequence));
    !cut.all(|bookmark| checkpoint.position.covers(bookmark))
}

/// The first checkpoints of the new tasks, once the former ones are settled and have caught up.
pub(super) fn successors(
    former: &Checkpoints,
    config: &SourceConfig,
) -> Result<Checkpoints, SourceError> {
    let positions: Vec<_> = former.values().map(|checkpoint| &checkpoint.position).collect();
    let position = Position::merge(&positions, &cut(former));
    let mut held = std::collections::BTreeSet::new();
    for checkpoint in former.values() {
        held.append(&mut checkpoint.deliveries()?);
    }
    let mut held = Stamp::from_iter(held).text();

    let mut successors = Checkpoint::fresh(config);
    for successor in successors.values_mut() {
        successor.position = position.clone();
        // One task is enough to answer for a queue's messages: the others see the same set.
        successor.held = std::mem::take(&mut held);
        // A mirror of another AMPS topic must not empty the Kafka topics of this one.
        for checkpoint in former.values().filter(|it| it.share.topic == config.amps_topic) {
            let (routing, known) = (&mut successor.layout.routing, &checkpoint.layout.routing);
            if routing.topics.is_empty() {
                routing.transforms.clone_from(&known.transforms);
            }
            if routing.transforms == known.transforms {
                routing.topics.extend(known.topics.clone());
            }
            successor.producers.extend(&checkpoint.producers);
        }
    }
    Ok(successors)
}
