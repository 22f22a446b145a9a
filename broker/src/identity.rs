//! `meta.properties`: which cluster and which node a data directory belongs to.

use std::io::ErrorKind;
use std::path::Path;

use kafka_proto::{Str, Uuid};
use properties::Properties;

use crate::{Config, OpenError};

const FILE_NAME: &str = "meta.properties";
/// For tools that cannot open the directory, since it may be damaged.
const MEMBER_KEY: &str = "amphour.member";

#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) cluster_id: Str,
    pub(crate) node_id: i32,
    /// Kafka has written it since 3.7.
    pub(crate) directory_id: Option<String>,
}

impl Identity {
    /// Reads the file, or writes it if the directory is new.
    pub(crate) fn load(config: &Config) -> Result<Self, OpenError> {
        let path = config.data_dir.join(FILE_NAME);
        let wanted_id = Some(config.settings.node_id).filter(|&id| id >= 0);
        let found = match config.fs.read(&path) {
            Ok(bytes) => Self::parse(&bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (cluster_id, node_id) = (new_id().to_string().into(), wanted_id.unwrap_or(1));
                let mut new = Self { cluster_id, node_id, directory_id: None };
                new.save(config, false).map(|()| new).map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        let found = found.map_err(|reason| OpenError::file(&path, reason))?;
        match wanted_id {
            Some(wanted) if wanted != found.node_id => Err(OpenError::file(
                path,
                format_args!(
                    "this directory belongs to node {}, but node.id is {wanted}; \
                     drop that setting or use another data directory",
                    found.node_id
                ),
            )),
            _ => Ok(found),
        }
    }

    /// Makes the directory that of a node of this cluster.
    pub(crate) fn take_cluster_id(&mut self, config: &Config, id: Str) -> Result<(), OpenError> {
        self.cluster_id = id;
        let saved = self.save(config, true);
        saved.map_err(|error| OpenError::file(config.data_dir.join(FILE_NAME), error))
    }

    fn save(&mut self, config: &Config, is_member: bool) -> std::io::Result<()> {
        let Self { cluster_id, node_id, directory_id } = self;
        let directory_id = directory_id.get_or_insert_with(|| new_id().to_string());
        let mut text = format!(
            "cluster.id={cluster_id}\ndirectory.id={directory_id}\nnode.id={node_id}\nversion=1\n"
        );
        if is_member {
            text += &format!("{MEMBER_KEY}=true\n");
        }
        config.fs.write_atomic(&config.data_dir.join(FILE_NAME), text.as_bytes())
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let file = Properties::from_bytes(bytes).map_err(|error| error.to_string())?;
        // Version 0 is from the time of ZooKeeper, and before Kafka 2.4 had no cluster id.
        let id_key = match file.get("version").map(str::trim) {
            Some("0") => "broker.id",
            Some("1") => "node.id",
            _ => return Err(
                "expected version=0 or version=1; restore the file, or remove it to get new ids"
                    .into(),
            ),
        };
        let node_id = file.get(id_key).and_then(|id| id.trim().parse().ok()).filter(|&id| id >= 0);
        Ok(Self {
            cluster_id: file
                .get("cluster.id")
                .map_or_else(|| Uuid::ZERO.to_string().into(), |id| id.trim().into()),
            node_id: node_id.ok_or(format!("{id_key} is missing or is not a number from 0"))?,
            directory_id: file.get("directory.id").map(|id| id.trim().to_owned()),
        })
    }
}

/// Whether a data directory says that it is that of a node of a cluster.
pub fn is_member_directory(dir: &Path) -> bool {
    let bytes = std::fs::read(dir.join(FILE_NAME)).unwrap_or_default();
    Properties::from_bytes(&bytes).is_ok_and(|file| file.get(MEMBER_KEY).is_some())
}

/// A random id for a cluster, a directory or a topic.
pub(crate) fn new_id() -> Uuid {
    Uuid::generate(|| uuid::Uuid::new_v4().into_bytes())
}
