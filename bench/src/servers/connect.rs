//! A Kafka Connect worker with exactly-once sources, on the same core as its Kafka.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::{Broker, Java, Process, free_addresses};
use crate::load::http;
use crate::setup::Setup;

const SOURCE: &str = include_str!("../../java/MadeUpSource.java");
/// The most that `connect-distributed.sh` allows, touched in advance like the broker's.
const HEAP: &[&str] = &["-Xmx2G", "-Xms2G", "-XX:+AlwaysPreTouch"];

/// A running worker that knows the connector class `MadeUpSource`.
#[derive(Debug)]
pub(crate) struct Connect {
    pub(crate) process: Process,
    pub(crate) rest: SocketAddr,
    _home: TempDir,
}

impl Connect {
    pub(crate) fn start(setup: &Setup, java: &Java, kafka: &Broker) -> Result<Self> {
        let (home, rest) = (setup.scratch()?, free_addresses()?.0);
        let dir = home.path();
        let (source, services) = (dir.join("MadeUpSource.java"), dir.join("META-INF/services"));
        fs::write(&source, SOURCE)?;
        fs::create_dir_all(&services)?;
        fs::write(
            services.join("org.apache.kafka.connect.source.SourceConnector"),
            "MadeUpSource",
        )?;
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp"]).arg(java.class_path(dir)).arg(source);
        Process::spawn(&mut javac, &setup.cores, dir.join("javac.log"))?.finish()?;

        // A worker of an earlier workload may have used the same Kafka.
        let group = format!("connect-{}", rest.port());
        let mut settings = format!(
            "bootstrap.servers={}
             listeners=http://{rest}
             group.id={group}
             exactly.once.source.support=enabled
             key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
             value.converter=org.apache.kafka.connect.converters.ByteArrayConverter
             plugin.discovery=service_load
             offset.storage.partitions=1
             status.storage.partitions=1\n",
            kafka.address
        );
        for store in ["config", "offset", "status"] {
            settings += &format!("{store}.storage.topic={group}.{store}\n");
            settings += &format!("{store}.storage.replication.factor=1\n");
        }
        let properties = dir.join("worker.properties");
        fs::write(&properties, settings)?;
        let mut command =
            java.command(dir, HEAP, "org.apache.kafka.connect.cli.ConnectDistributed");
        command.arg(properties);
        let mut process =
            Process::spawn(&mut command, setup.broker_core(), dir.join("connect.log"))?;
        process.wait_for("Kafka Connect to start", || http(rest, "GET", "/health", ""))?;
        Ok(Self { process, rest, _home: home })
    }
}
