//! Seeded histories of a consumer group, with clients that are slow, lose replies and crash.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

type Partitions = BTreeSet<(TopicId, i32)>;

const NAMES: [&str; 3] = ["t", "u", "v"];

/// A client that follows the protocol.
#[derive(Debug, Default)]
struct Client {
    id: String,
    instance_id: Option<Str>,
    topics: Vec<Str>,
    epoch: i32,
    /// What it was last told to have, and what it is really reading.
    told: Partitions,
    owned: Partitions,
    /// After an error it sends everything again.
    is_unsure: bool,
}

struct World {
    bench: Bench,
    clients: Vec<Client>,
    rng: Rng,
    assignor: &'static str,
    all_subscribe_alike: bool,
}

impl World {
    fn new(seed: u64, assignor: &'static str, all_subscribe_alike: bool) -> Self {
        let (mut bench, mut rng) = (Bench::new(), Rng::with_seed(seed));
        NAMES.iter().for_each(|name| bench.topics.set(name, rng.i32(1..8)));
        Self { bench, clients: Vec::new(), rng, assignor, all_subscribe_alike }
    }

    fn subscription(&mut self) -> Vec<Str> {
        let names = NAMES.into_iter().filter(|_| self.all_subscribe_alike || self.rng.bool());
        names.map(Str::from).collect()
    }

    fn add_client(&mut self, instance_id: Option<Str>) {
        let (id, topics) = (format!("m{}", self.rng.u64(..)), self.subscription());
        self.clients.push(Client { id, instance_id, topics, ..Client::default() });
    }

    fn call(&mut self, index: usize, reply_arrives: bool) {
        let client = &mut self.clients[index];
        let owned = client
            .owned
            .iter()
            .map(|&(id, index)| TopicPartitions::default().topic_id(id).partitions([index]));
        let mut request = staying(&client.id, client.epoch)
            .instance_id(client.instance_id.clone())
            .topic_partitions(owned.collect::<Vec<_>>());
        if client.epoch == 0 || client.is_unsure {
            request = request.rebalance_timeout_ms(60_000).server_assignor(self.assignor);
            request = request.subscribed_topic_names(client.topics.clone());
        }
        let answer = self.bench.beat(request);
        client.is_unsure = !reply_arrives;
        match answer {
            _ if !reply_arrives => {}
            Ok(response) => {
                client.epoch = response.member_epoch;
                if let Some(assignment) = response.assignment {
                    let topics = assignment.topic_partitions.iter();
                    let each = topics.flat_map(|t| t.partitions.iter().map(|&i| (t.topic_id, i)));
                    client.told = each.collect();
                    client.owned.extend(&client.told);
                }
            }
            Err(ErrorCode::FENCED_MEMBER_EPOCH) => {
                (client.epoch, client.told, client.owned) = Default::default();
            }
            Err(code) => panic!("{client:?} got {code}"),
        }
        let all: Vec<_> = self.clients.iter().flat_map(|client| &client.owned).collect();
        assert_eq!(all.len(), BTreeSet::from_iter(&all).len(), "a partition has two owners");
    }

    fn let_go(&mut self, index: usize) {
        self.clients[index].owned = self.clients[index].told.clone();
    }

    fn remove_client(&mut self, index: usize) {
        self.call(index, true);
        let Client { id, instance_id, .. } = self.clients.swap_remove(index);
        let has_heir = instance_id.is_some() && self.rng.bool();
        let epoch = if has_heir { -2 } else { -1 };
        self.bench.beat(staying(&id, epoch).instance_id(instance_id.clone())).unwrap();
        if has_heir {
            self.add_client(instance_id);
        }
    }

    fn do_something(&mut self) {
        let index = self.rng.usize(..self.clients.len().max(1));
        match self.rng.u8(..24) {
            choice if choice < 2 || self.clients.is_empty() => {
                let instance_id = self.rng.bool().then(|| format!("i{}", self.rng.u64(..)).into());
                self.add_client(instance_id);
            }
            2 => self.remove_client(index),
            3 => {
                self.clients[index].topics = self.subscription();
                self.clients[index].is_unsure = true;
            }
            4 => {
                let name = NAMES[self.rng.usize(..NAMES.len())];
                let size = self.bench.topics.find(name).map_or(0, |(_, size)| size);
                match self.rng.u8(..4) {
                    0 => self.bench.topics.remove(name),
                    more => self.bench.topics.set(name, size + i32::from(more)),
                }
            }
            5 => {
                let before = self.bench.groups.describe_consumer(&self.bench.topics, &G);
                if self.rng.bool() {
                    self.bench.compact(self.rng.bool());
                }
                self.bench.restart();
                assert_eq!(self.bench.groups.describe_consumer(&self.bench.topics, &G), before);
            }
            6..10 => self.let_go(index),
            choice => self.call(index, choice > 12),
        }
    }

    /// A fixed number of rounds must do, whatever came before.
    fn settle(&mut self) {
        for index in (0..5).flat_map(|_| 0..self.clients.len()).collect::<Vec<_>>() {
            self.call(index, true);
            self.let_go(index);
        }
        assert_eq!(self.bench.state(), "consumer Stable");
        let owned: Partitions = self.clients.iter().flat_map(|c| c.owned.clone()).collect();
        let wanted: Partitions = self.clients.iter().flat_map(|c| self.wanted_by(c)).collect();
        assert_eq!(owned, wanted);
        assert!(self.clients.iter().all(|client| client.owned.is_subset(&self.wanted_by(client))));
    }

    fn wanted_by(&self, client: &Client) -> Partitions {
        let topics = client.topics.iter().filter_map(|name| self.bench.topics.find(name));
        topics.flat_map(|(id, size)| (0..size).map(move |index| (id, index))).collect()
    }

    fn assert_even(&self) {
        for taker in &self.clients {
            let fuller = self.clients.iter().filter(|c| c.owned.len() >= taker.owned.len() + 2);
            fuller.for_each(|giver| assert!(giver.owned.is_disjoint(&self.wanted_by(taker))));
        }
    }

    fn holdings(&self) -> Vec<Partitions> {
        self.clients.iter().map(|client| client.owned.clone()).collect()
    }
}

#[test]
fn no_partition_ever_has_two_owners_and_every_history_settles() {
    for seed in 0..120 {
        println!("seed {seed}");
        let mut world = World::new(seed, ["uniform", "range"][seed as usize % 2], seed % 3 == 0);
        (0..150).for_each(|_| world.do_something());
        world.add_client(None);
        world.settle();
        if world.assignor == "uniform" {
            world.assert_even();
        }
    }
}

#[test]
fn uniform_moves_only_a_newcomers_share_and_a_leavers() {
    for seed in 0..60 {
        println!("seed {seed}");
        let mut world = World::new(seed, "uniform", true);
        let total: usize = world.bench.topics.all.values().map(|topic| topic.1 as usize).sum();
        for count in 1..=6 {
            let before = world.holdings();
            world.add_client(None);
            world.settle();
            world.assert_even();
            let after = world.holdings();
            assert!(before.iter().zip(&after).all(|(before, after)| after.is_subset(before)));
            assert_eq!(after[count - 1].len(), total / count);
        }
        while world.clients.len() > 1 {
            let leaver = world.rng.usize(..world.clients.len());
            world.remove_client(leaver);
            let before = world.holdings();
            world.settle();
            world.assert_even();
            assert!(before.iter().zip(world.holdings()).all(|(had, has)| had.is_subset(&has)));
        }
    }
}
