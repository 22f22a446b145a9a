//! A set of offsets or sequence numbers, kept as runs of neighbours.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each run's start and end. No two runs touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Runs(BTreeMap<i64, i64>);

impl Runs {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn first(&self) -> Option<Range<i64>> {
        self.iter().next()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<i64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    pub(super) fn contains(&self, number: i64) -> bool {
        self.0.range(..=number).next_back().is_some_and(|(_, &end)| number < end)
    }

    pub(super) fn insert(&mut self, mut run: Range<i64>) {
        if run.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=run.end).next_back()
            && end >= run.start
        {
            self.0.remove(&start);
            run = start.min(run.start)..end.max(run.end);
        }
        self.0.insert(run.start, run.end);
    }

    pub(super) fn remove(&mut self, run: Range<i64>) {
        while let Some((&start, &end)) = self.0.range(..run.end).next_back()
            && end > run.start
            && !run.is_empty()
        {
            self.0.remove(&start);
            let kept = [(start, run.start), (run.end, end)];
            self.0.extend(kept.into_iter().filter(|(start, end)| start < end));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn runs_hold_what_a_plain_set_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut runs, mut set) = (Runs::default(), BTreeSet::new());
        for _ in 0..2000 {
            let start = rng.i64(0..60);
            let run = start..start + rng.i64(0..8);
            if rng.bool() {
                runs.insert(run.clone());
                set.extend(run);
            } else {
                runs.remove(run.clone());
                set.retain(|number| !run.contains(number));
            }
            assert!(runs.iter().flatten().eq(set.iter().copied()));
            assert!(runs.iter().all(|run| !run.is_empty() && !set.contains(&run.end)));
            assert_eq!(runs.contains(start), set.contains(&start));
        }
    }
}
