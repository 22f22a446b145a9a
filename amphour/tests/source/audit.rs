//! Numbered messages, and the check that a consumer gets each of them once and in order.

use std::collections::HashMap;
use std::ops::Range;

use amps_sim::Simulator;

pub(crate) const TOPIC: &str = "orders";
const PUBLISHERS: [&str; 3] = ["p0", "p1", "p2"];

/// Publishes these numbers from three publishers in turn. Three in four have a key.
pub(crate) fn publish(amps: &Simulator, numbers: Range<usize>, padding: usize) {
    for number in numbers {
        let key = if number % 4 == 0 { "none" } else { "key" };
        let body = format!(r#"{{"{key}":{},"n":{number:09}}}"#, number % 1000);
        amps.publish_as(PUBLISHERS[number % 3], TOPIC, " ".repeat(padding) + &body).unwrap();
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Faults {
    pub(crate) repeated: usize,
    pub(crate) out_of_order: usize,
    pub(crate) lost: usize,
}

/// What one consumer has seen.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    /// The next offset in each partition.
    pub(crate) offsets: Vec<i64>,
    pub(crate) distinct: usize,
    seen: Vec<bool>,
    /// By partition and publisher.
    last: HashMap<(usize, usize), usize>,
    faults: Faults,
}

impl Audit {
    /// Values that [`publish`] did not write are passed by.
    pub(crate) fn saw(&mut self, partition: usize, value: &[u8]) {
        let Some([digits @ .., b'}']) = value.last_chunk::<10>() else { return };
        let number: usize = str::from_utf8(digits).unwrap().parse().unwrap();
        self.seen.resize(self.seen.len().max(number + 1), false);
        if std::mem::replace(&mut self.seen[number], true) {
            self.faults.repeated += 1;
            return;
        }
        self.distinct += 1;
        let before = self.last.insert((partition, number % 3), number);
        self.faults.out_of_order += usize::from(before > Some(number));
    }

    pub(crate) fn faults(self, published: usize) -> Faults {
        Faults { lost: published - self.distinct, ..self.faults }
    }
}

#[test]
fn the_audit_notices_each_kind_of_fault() {
    let mut audit = Audit::default();
    for number in [0, 6, 3, 1, 1] {
        audit.saw(0, format!("{number:09}}}").as_bytes());
    }
    assert_eq!(audit.faults(7), Faults { repeated: 1, out_of_order: 1, lost: 3 });
}
