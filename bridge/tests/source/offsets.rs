//! Reading, altering and resetting a position from outside.

use amps_sim::Config;

use crate::rig::{LOGGED, MEMORY, Rig, publish, simulator};

#[tokio::test]
async fn another_client_can_take_over_exactly_from_the_bookmark_that_is_shown() {
    for store in [LOGGED, MEMORY] {
        let amps = simulator(Config::default());
        let last = publish(&amps, 0..10);
        let mut rig = Rig::new(&amps.uri(), store);
        assert_eq!(rig.context.read_offsets(&rig.config()).await.unwrap(), []);
        rig.start();
        rig.expect_exactly(0..10).await;
        publish(&amps, 10..20);

        let offset = rig.context.read_offsets(&rig.config()).await.unwrap().remove(0);
        assert_eq!((offset.sequences.len(), offset.sequences[&last.publisher]), (3, last.sequence));
        assert_eq!(offset.time_ms, Some(amps.journal()[9].time.unix_millis()));
        assert_eq!(rig.status().bookmark.as_ref(), Some(&offset.bookmark));
        let successor =
            Rig::started(&amps.uri(), &[MEMORY, &[("bookmark", &offset.bookmark)]].concat());
        successor.expect_exactly(10..20).await;
    }
}

#[tokio::test]
async fn an_altered_offset_replays_from_there() {
    for store in [LOGGED, MEMORY] {
        let amps = simulator(Config::default());
        let middle = publish(&amps, 0..5).to_string();
        publish(&amps, 5..8);
        let mut rig = Rig::started(&amps.uri(), store);
        rig.expect_exactly(0..8).await;

        rig.context.alter_offsets(&rig.config(), &[(0, Some(middle.clone()))]).await.unwrap();
        assert_eq!(rig.context.read_offsets(&rig.config()).await.unwrap()[0].bookmark, middle);
        rig.start();
        rig.until_stored("orders", 11).await;
        assert_eq!(rig.ids("orders")[8..], [5, 6, 7]);
    }
}

#[tokio::test]
async fn a_reset_replays_everything_even_under_most_recent_and_despite_the_log() {
    let amps = simulator(Config::default());
    publish(&amps, 0..3);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("bookmark", "MOST_RECENT")]].concat());
    rig.expect_exactly(0..3).await;
    rig.context.reset_offsets(&rig.config()).await.unwrap();
    rig.kill().await;
    assert_eq!(rig.context.read_offsets(&rig.config()).await.unwrap(), []);
    rig.start();
    rig.until_stored("orders", 6).await;
    assert_eq!(rig.ids("orders"), [0, 1, 2, 0, 1, 2]);
}

#[tokio::test]
async fn a_senseless_change_is_refused_and_changes_nothing() {
    let amps = simulator(Config::default());
    publish(&amps, 0..3);
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.expect_exactly(0..3).await;
    let before = rig.checkpoint();
    for (task, bookmark, words) in [(1, "0", "no task 1"), (0, "yesterday", "not a bookmark")] {
        let changes = [(0, None), (task, Some(bookmark.into()))];
        let error = rig.context.alter_offsets(&rig.config(), &changes).await.unwrap_err();
        assert!(error.is_bad_request() && error.to_string().contains(words), "{error}");
    }
    assert_eq!(rig.checkpoint(), before);

    let plain = Rig::new(&amps.uri(), &[]);
    assert!(plain.context.alter_offsets(&plain.config(), &[]).await.unwrap_err().is_bad_request());
}
