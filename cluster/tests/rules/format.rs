//! The JSON that is stored. A running cluster has it, so these texts must stay readable.

use cluster::{Move, PartitionState};
use serde_json::{Value, json};

use crate::support::*;

fn assert_stored_as(state: &PartitionState, stored: Value) {
    assert_eq!(serde_json::to_value(state).unwrap(), stored);
    assert_eq!(serde_json::from_value::<PartitionState>(stored).unwrap(), *state);
}

#[test]
fn a_state_in_good_health() {
    let stored = json!({
        "replicas": [1, 2, 3], "leader": 2, "epoch": 5, "floor": 10,
        "isr": [{"node": 2, "incarnation": 1}, {"node": 3, "incarnation": 1}],
    });
    assert_stored_as(&with_in_sync(&[2, 3]), stored);
}

#[test]
fn a_state_with_every_field() {
    let mut state = claimed(with_in_sync(&[1]), &[(2, at(4, 18))]);
    state.sealed = Some(at(5, 20));
    state.moving = Some(Move { from: vec![3], to: vec![1, 2] });
    let stored = json!({
        "replicas": [1, 2, 3], "leader": null, "epoch": 6, "floor": 10,
        "isr": [{"node": 1, "incarnation": 1}],
        "sealed": {"epoch": 5, "end": 20},
        "claims": [{"member": {"node": 2, "incarnation": 2}, "position": {"epoch": 4, "end": 18}}],
        "moving": {"from": [3], "to": [1, 2]},
    });
    assert_stored_as(&state, stored);
}
