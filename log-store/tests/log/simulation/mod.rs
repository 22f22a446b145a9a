//! Random scripts of every operation, run on a store and on a simple model of it.

mod crashes;
mod model;
mod world;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::world::{Step, World};

fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(20_261_225);
    ProptestConfig { cases: 40, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_log_agrees_with_its_model_after_every_step(
        seed: u64,
        steps in prop::collection::vec(any::<u64>().prop_map(Step::random), 1..120),
    ) {
        let mut world = World::new(seed, seed, |_| {});
        world.start()?;
        for step in steps {
            world.take(step)?;
            world.settle().map_err(TestCaseError::fail)?;
        }
    }
}
