//! Runs each target on its seeds and on a fixed set of changes to them, with no fuzzer.

use std::panic::catch_unwind;

use fastrand::Rng;
use fuzz::{TARGETS, Target};

const CHANGED_INPUTS: usize = 600;

#[test]
fn every_target_holds_on_its_seeds_and_on_changes_to_them() {
    for target in TARGETS {
        let (seeds, mut rng) = ((target.seeds)(), Rng::with_seed(9));
        seeds.iter().for_each(|seed| check(target, seed));
        for _ in 0..CHANGED_INPUTS {
            let mut input = rng.choice(&seeds).unwrap().clone();
            (0..rng.u8(1..4)).for_each(|_| change(&mut input, &mut rng));
            check(target, &input);
        }
    }
}

#[test]
fn every_target_has_a_program() {
    let programs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/targets")).unwrap();
    assert_eq!(programs.count(), TARGETS.len());
    for Target { name, .. } in TARGETS {
        let path = format!("targets/{name}.rs");
        assert!(include_str!("../.programs/Cargo.toml").contains(&path), "{path}");
        let program = std::fs::read_to_string(&path).unwrap();
        assert!(program.contains(&format!("use fuzz::{name}::")), "{path}");
    }
}

fn check(target: &Target, input: &[u8]) {
    let outcome = catch_unwind(|| (target.check)(input));
    assert!(outcome.is_ok(), "{} fails on b\"{}\"", target.name, input.escape_ascii());
}

fn change(input: &mut Vec<u8>, rng: &mut Rng) {
    let (at, other) = (rng.usize(..input.len()), input[rng.usize(..input.len())]);
    match rng.u8(..5) {
        0 => input[at] ^= 1 << rng.u8(..8),
        1 => input[at] = rng.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap(),
        2 => input[at] = other,
        3 => input.insert(at, other),
        _ if input.len() > 1 => drop(input.remove(at)),
        _ => {}
    }
}
