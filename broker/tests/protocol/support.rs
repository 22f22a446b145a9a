use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use broker::{Broker, Config, Durability, Listener, NewTopic, Settings};
use bytes::Bytes;
use kafka_client::Connection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::{
    FetchRequest, ListOffsetsRequest, ProduceRequest, fetch, list_offsets, produce,
};
use kafka_proto::record::{Batch, BatchBuilder, Batches, Producer};
use platform::{ManualClock, Op, SimFileSystem, Stall};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) const NOW: i64 = 1_700_000_000_000;
/// The newest version of Produce and of Fetch that names topics.
pub(crate) const BY_NAME: i16 = 12;
/// For what should happen at once. It is long because test machines are slow.
pub(crate) const PATIENCE: Duration = Duration::from_millis(PATIENCE_MS as u64);
pub(crate) const PATIENCE_MS: i32 = 30_000;

/// What a node is started with, and keeps across restarts.
pub(crate) struct Setup {
    pub(crate) fs: SimFileSystem,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) durability: Durability,
    pub(crate) lanes: usize,
    pub(crate) settings: Vec<(&'static str, &'static str)>,
}

impl Setup {
    pub(crate) fn new() -> Self {
        let clock = Arc::new(ManualClock::new(NOW));
        let fs = SimFileSystem::with_clock(1, clock.clone());
        Self { fs, clock, durability: Durability::Disk, lanes: 2, settings: Vec::new() }
    }

    pub(crate) fn set(mut self, name: &'static str, value: &'static str) -> Self {
        self.settings.push((name, value));
        self
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::new("/data");
        (config.fs, config.clock) = (Arc::new(self.fs.clone()), self.clock.clone());
        (config.durability, config.lanes) = (self.durability, self.lanes);
        config.settings = Settings::new(self.settings.clone()).unwrap();
        config
    }

    pub(crate) async fn start(self) -> Node {
        let broker = Broker::open(self.config()).unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        self.serve(broker, vec![Listener::new(socket, None)], address).await
    }

    /// Runs a broker that is open, and connects to it at `address`.
    pub(crate) async fn serve(
        self,
        broker: Arc<Broker>,
        listeners: Vec<Listener>,
        address: SocketAddr,
    ) -> Node {
        let (stop, stopped) = oneshot::channel();
        let stopped = async { stopped.await.unwrap_or_default() };
        let serving = tokio::spawn(broker.serve_all(listeners, stopped).unwrap());
        let client = Connection::open(address).await.unwrap();
        Node { setup: self, broker, address, client, stop, serving }
    }
}

pub(crate) struct Node {
    pub(crate) setup: Setup,
    pub(crate) broker: Arc<Broker>,
    pub(crate) address: SocketAddr,
    pub(crate) client: Connection,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl Node {
    /// A node with the topic `t`, of two partitions.
    pub(crate) async fn with_topic(settings: &[(&str, &str)]) -> Self {
        let node = Setup::new().start().await;
        node.create("t", 2, settings).await;
        node
    }

    pub(crate) async fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut new = NewTopic::new(name);
        new.partitions = Some(partitions);
        new.settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.broker.create_topic(new).await.unwrap();
    }

    pub(crate) async fn connect(&self) -> Connection {
        Connection::open(self.address).await.unwrap()
    }

    pub(crate) async fn stop(self) -> Setup {
        drop(self.stop);
        self.serving.await.unwrap();
        self.broker.close().await.unwrap();
        self.setup
    }

    /// Ends the node without warning, by one of the simulated disk's ways of dying.
    pub(crate) async fn crash(self, how: fn(&SimFileSystem) -> SimFileSystem) -> Setup {
        let fs = how(&self.setup.fs);
        drop(self.stop);
        self.serving.await.unwrap();
        Setup { fs, ..self.setup }
    }

    /// Produces to a partition of `t`.
    pub(crate) async fn produce(
        &self,
        partition: i32,
        records: impl Into<Bytes>,
    ) -> Result<i64, ErrorCode> {
        let request = produce_request([(partition, records.into())]);
        produced(self.client.call_at(BY_NAME, &request).await.unwrap()).remove(0)
    }

    /// Fetches from a partition of `t`, without waiting.
    pub(crate) async fn fetch(
        &self,
        partition: i32,
        offset: i64,
    ) -> Result<Vec<String>, ErrorCode> {
        let request = fetch_request([(partition, offset)]);
        let entry = fetched(self.client.call_at(BY_NAME, &request).await.unwrap()).remove(0);
        entry.error_code.into_result().map(|()| values(&entry))
    }

    /// The offset and the time that ListOffsets gives for partition 0 of `t`.
    pub(crate) async fn list_offset(&self, timestamp: i64) -> Result<(i64, i64), ErrorCode> {
        let asked = list_offsets::RequestPartition::default().timestamp(timestamp);
        let topic = list_offsets::RequestTopic::default().name("t").partitions([asked]);
        let request = ListOffsetsRequest::default().replica_id(-1).topics([topic]);
        let entry = &self.client.call(&request).await.unwrap().topics[0].partitions[0];
        entry.error_code.into_result().map(|()| (entry.offset, entry.timestamp))
    }
}

pub(crate) fn builder(values: &[&str]) -> BatchBuilder {
    let mut builder = BatchBuilder::new();
    values.iter().for_each(|value| builder.push(NOW, None, Some(value.as_bytes()), &[]));
    builder
}

pub(crate) fn batch(values: &[&str]) -> Bytes {
    builder(values).finish().unwrap().into_bytes()
}

pub(crate) fn sequenced(producer: Producer, sequence: i32, values: &[&str]) -> Batch {
    let mut builder = builder(values);
    builder.set_producer(producer, sequence);
    builder.finish().unwrap()
}

pub(crate) fn produce_request(batches: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
    let data = batches
        .into_iter()
        .map(|(index, records)| produce::RequestPartition::default().index(index).records(records));
    let topic = produce::RequestTopic::default().name("t").partition_data(data);
    ProduceRequest::default().acks(produce::ACKS_ALL).timeout_ms(PATIENCE_MS).topic_data([topic])
}

pub(crate) fn produced(response: produce::ProduceResponse) -> Vec<Result<i64, ErrorCode>> {
    let entries = response.responses.into_iter().flat_map(|topic| topic.partition_responses);
    entries.map(|entry| entry.error_code.into_result().map(|()| entry.base_offset)).collect()
}

pub(crate) fn fetch_request(from: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    let places = from.into_iter().map(|(partition, offset)| {
        let place = fetch::RequestPartition::default().partition(partition).fetch_offset(offset);
        place.partition_max_bytes(i32::MAX)
    });
    FetchRequest::default()
        .min_bytes(1)
        .topics([fetch::RequestTopic::default().topic("t").partitions(places)])
}

pub(crate) fn fetched(response: fetch::FetchResponse) -> Vec<fetch::ResponsePartition> {
    response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

pub(crate) fn values(entry: &fetch::ResponsePartition) -> Vec<String> {
    let mut values = Vec::new();
    for batch in Batches::new(entry.records.clone().into_bytes()).map(Result::unwrap) {
        for record in batch.records(&mut Vec::new()).unwrap() {
            values.push(String::from_utf8(record.unwrap().value.unwrap().to_vec()).unwrap());
        }
    }
    values
}

pub(crate) fn is_segment_of(partition: &str, path: &Path) -> bool {
    path.starts_with(Path::new("/data").join(partition))
        && path.extension().is_some_and(|e| e == "log")
}

/// Holds up one kind of operation on a partition's segments.
pub(crate) fn stall(node: &Node, stalled: Op, partition: &'static str) -> Stall {
    node.setup.fs.stall(move |op, path| op == stalled && is_segment_of(partition, path))
}

/// Waits for something that the broker does in the background.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("it never came true");
}

/// Checks that `future` is still waiting after a moment.
pub(crate) async fn assert_waits(future: &mut (impl Future + Unpin)) {
    assert!(
        tokio::time::timeout(Duration::from_millis(100), future).await.is_err(),
        "it did not wait"
    );
}
