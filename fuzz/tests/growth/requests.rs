//! Requests that name many topics and partitions, from the socket to the answer.

use std::future::pending;
use std::sync::Arc;

use broker::{Broker, Config, Listener};
use kafka_client::Connection;
use kafka_proto::messages::*;
use kafka_proto::record::BatchBuilder;
use kafka_proto::{Request, Str};
use platform::SimFileSystem;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::meter::{Cost, compare};

const USUAL_TOPICS: usize = 30;
const PARTITIONS: [i32; 3] = [0, 1, 2];
/// The newest version of Produce and of Fetch that names topics.
const BY_NAME: i16 = 12;

struct Rig {
    client: Connection,
    runtime: Runtime,
    /// The usual number of topics, and ten times as many.
    names: [Vec<Str>; 2],
}

impl Rig {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(async {
            let mut config = Config::new("/data");
            config.fs = Arc::new(SimFileSystem::new(1));
            let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = socket.local_addr().unwrap();
            let broker = Broker::open(config).unwrap();
            tokio::spawn(broker.serve(Listener::new(socket, None), pending()).unwrap());
            Connection::open(address).await.unwrap()
        });
        let names =
            |count| (0..count).map(|number| format!("{count:03}-{number:03}").into()).collect();
        Self { client, runtime, names: [USUAL_TOPICS, 10 * USUAL_TOPICS].map(names) }
    }

    fn call<R: Request>(&self, request: &R) -> R::Response {
        let version = BY_NAME.min(*R::VERSIONS.end());
        self.runtime.block_on(self.client.call_at(version, request)).unwrap()
    }

    fn grows<R: Request>(&self, make: impl Fn(&[Str]) -> R) {
        let requests = self.names.each_ref().map(|names| make(names));
        let [usual, tenfold] = requests.map(|request| Cost::least_of(|| self.call(&request)));
        compare(&R::KEY.to_string(), usual, tenfold);
    }

    /// For a request that would be refused the second time.
    fn grows_once<R: Request>(&self, make: impl Fn(&[Str]) -> R, is_done: fn(R::Response) -> bool) {
        let requests = self.names.each_ref().map(|names| make(names));
        let [usual, tenfold] = requests.map(|it| Cost::of(|| assert!(is_done(self.call(&it)))));
        compare(&R::KEY.to_string(), usual, tenfold);
    }
}

pub(crate) fn check() {
    let rig = Rig::start();
    rig.grows_once(
        |names| {
            let topic = create_topics::RequestTopic::default().replication_factor(1_i16);
            let topic = topic.num_partitions(PARTITIONS.len() as i32);
            CreateTopicsRequest::default().topics(names.iter().map(|it| topic.clone().name(it)))
        },
        |response| response.topics.iter().all(|topic| !topic.error_code.is_error()),
    );
    rig.grows(|names| {
        let topic = |name: &Str| metadata::RequestTopic::default().name(Some(name.clone()));
        MetadataRequest::default().topics(Some(names.iter().map(topic).collect::<Vec<_>>()))
    });
    rig.grows(|names| {
        let resource = describe_configs::RequestResource::default();
        let resource = resource.resource_type(common::resource_type::TOPIC);
        let resources = names.iter().map(|name| resource.clone().resource_name(name));
        DescribeConfigsRequest::default().resources(resources)
    });
    records(&rig);
    offsets(&rig);
    rig.grows_once(
        |names| {
            let topic =
                |name: &Str| delete_topics::RequestTopic::default().name(Some(name.clone()));
            DeleteTopicsRequest::default().topics(names.iter().map(topic))
        },
        |response| response.responses.iter().all(|topic| !topic.error_code.is_error()),
    );
}

fn records(rig: &Rig) {
    let mut builder = BatchBuilder::new();
    builder.push(0, None, Some(b"buy"), &[]);
    let batch = builder.finish().unwrap().into_bytes();
    rig.grows(|names| {
        let sent = |index| produce::RequestPartition::default().index(index).records(batch.clone());
        let topic = produce::RequestTopic::default().partition_data(PARTITIONS.map(sent));
        let topics = names.iter().map(|name| topic.clone().name(name));
        ProduceRequest::default().acks(produce::ACKS_ALL).topic_data(topics)
    });
    rig.grows(|names| {
        let asked = |at| fetch::RequestPartition::default().partition(at).partition_max_bytes(999);
        let topic = fetch::RequestTopic::default().partitions(PARTITIONS.map(asked));
        FetchRequest::default().topics(names.iter().map(|name| topic.clone().topic(name)))
    });
    rig.grows(|names| {
        let asked = |index| list_offsets::RequestPartition::default().partition_index(index);
        let topic = list_offsets::RequestTopic::default().partitions(PARTITIONS.map(asked));
        let topics = names.iter().map(|name| topic.clone().name(name));
        ListOffsetsRequest::default().replica_id(-1).topics(topics)
    });
}

fn offsets(rig: &Rig) {
    rig.grows(|names| FindCoordinatorRequest::default().coordinator_keys(names.to_vec()));
    rig.grows(|names| {
        let done = |index| offset_commit::RequestPartition::default().partition_index(index);
        let topic = offset_commit::RequestTopic::default().partitions(PARTITIONS.map(done));
        let topics = names.iter().map(|name| topic.clone().name(name));
        OffsetCommitRequest::default().group_id("g").topics(topics)
    });
    rig.grows(|names| {
        let topic = offset_fetch::RequestTopic::default().partition_indexes(PARTITIONS);
        let topics: Vec<_> = names.iter().map(|name| topic.clone().name(name)).collect();
        let group = offset_fetch::RequestGroup::default().group_id("g").topics(Some(topics));
        OffsetFetchRequest::default().groups([group])
    });
    rig.grows(|names| DescribeGroupsRequest::default().groups(names.to_vec()));
}
