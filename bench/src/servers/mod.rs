//! The programs that are measured, each in a process of its own.

mod amphour;
mod cluster;
mod connect;
mod etcd;
mod java;
mod kafka;
mod process;
mod usage;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::amphour::Amphour;
pub(crate) use self::cluster::{Cluster, KafkaCluster, OurCluster, SIZE as CLUSTER_SIZE};
pub(crate) use self::connect::Connect;
pub(crate) use self::java::Java;
pub(crate) use self::kafka::Kafka;
pub(crate) use self::process::Process;
pub(crate) use self::usage::{Usage, thread_cpu};

/// What a workload knows of a broker, which does not include whose it is.
#[derive(Debug, Clone)]
pub(crate) struct Broker {
    pub(crate) address: SocketAddr,
    pub(crate) usage: Usage,
    pub(crate) data_dir: PathBuf,
    /// Given to every new topic.
    pub(crate) topic_settings: &'static [(&'static str, &'static str)],
}

/// Two loopback ports that nothing listens on.
pub(crate) fn free_addresses() -> Result<(SocketAddr, SocketAddr)> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok((first.local_addr()?, second.local_addr()?))
}
