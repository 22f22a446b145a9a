//! `amphour bridge`: connectors against a Kafka cluster, with no broker in this process.

use std::path::{Path, PathBuf};

use amphour::{Bridge, BridgeConfig, ServerError};
use bridge::config::{Checked, ConnectorConfig, Environment, Problems, Providers, check_files};
use kafka_client::Error;
use kafka_proto::record::Compression;
use sd_notify::NotifyState;

use super::Cluster;
use super::settings::Settings;
use crate::cli::serve::{self, assignments};
use crate::cli::{Failure, interrupted, logging, parent, runtime};

const EXAMPLES: &str = "\
Examples:
  amphour bridge --bootstrap-server kafka1:9092,kafka2:9092 source.json sink.json
  amphour bridge --command-config client.properties --http 127.0.0.1:8084 source.json";

const COMPRESSION: &str = "producer.override.compression.type";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(in crate::cli) struct Args {
    /// Connectors to run: Kafka Connect's JSON, flat JSON or .properties
    #[arg(value_name = "CONNECTOR_FILE", required = true)]
    connectors: Vec<PathBuf>,

    /// Where a relative bookmarkLog is kept, which is only a copy of the position in the cluster
    #[arg(long, env = "AMPHOUR_DATA_DIR", value_name = "DIR", default_value = "amphour-data")]
    data_dir: PathBuf,

    /// Where the status, the metrics and Kafka Connect's REST API are served [default: 127.0.0.1:8083,
    /// or a free port if that is taken]
    #[cfg(feature = "http")]
    #[arg(long, env = "AMPHOUR_HTTP", value_name = "HOST:PORT|off", value_parser = serve::http_port)]
    http: Option<serve::HttpPort>,

    /// One of the http.* or config.providers settings of `amphour serve`; repeatable
    #[arg(long, env = "AMPHOUR_SET", value_name = "KEY=VALUE", hide_env_values = true)]
    set: Vec<String>,

    #[command(flatten)]
    parent: parent::Args,

    /// Written once the cluster has answered and the connectors have started, as JSON: kafka, http,
    /// http_url
    #[arg(long, env = "AMPHOUR_READY_FILE", value_name = "PATH")]
    ready_file: Option<PathBuf>,

    /// The form of the log on standard error; AMPHOUR_LOG chooses what is in it
    #[arg(long, env = "AMPHOUR_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    #[arg(value_enum, default_value_t)]
    pub(in crate::cli) log_format: logging::Format,

    #[command(flatten)]
    cluster: Cluster,
}

pub(in crate::cli) fn run(args: Args) -> Result<(), Failure> {
    let orphaned = args.parent.orphaned();
    let config = configure(&args)?;
    let kafka = config.bootstrap.clone();
    platform::keep_freed_buffers();

    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        let signalled = interrupted()?;
        let mut ended = std::pin::pin!(async {
            tokio::select! {
                () = signalled => {}
                () = orphaned => {}
            }
        });
        let bridge = tokio::select! {
            started = start(&args, config) => started.map_err(|error| failure_to_start(error, &kafka))?,
            () = &mut ended => return Ok(()),
        };
        let announced = announce(&bridge, &kafka, args.ready_file.as_deref());
        if announced.is_ok() {
            serve::tell_systemd(NotifyState::Ready);
            ended.await;
            serve::begin_to_stop(args.ready_file.as_deref());
        }
        serve::unless_interrupted(bridge.shutdown()).await?;
        Ok(announced?)
    });
    // Dropping the runtime would wait for a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

async fn start(args: &Args, config: BridgeConfig) -> Result<Bridge, ServerError> {
    // A successor often starts beside its forerunner, or beside Kafka Connect.
    #[cfg(feature = "http")]
    if args.http.is_none() {
        let mut config = config;
        config.http = Some(serve::loopback(8083));
        match Bridge::start(config.clone()).await {
            Err(taken @ ServerError::Listen { .. }) => tracing::warn!("{taken}; using a free port"),
            started => return started,
        }
        config.http = Some(serve::loopback(0));
        return Bridge::start(config).await;
    }
    #[cfg(not(feature = "http"))]
    let _ = args;
    Bridge::start(config).await
}

fn failure_to_start(error: ServerError, kafka: &str) -> Failure {
    match error {
        ServerError::Cluster(Error::Decode(_) | Error::Unexpected(_)) => {
            anyhow::anyhow!("no broker at {kafka} ({})", super::NOT_KAFKA).into()
        }
        ServerError::Cluster(error) => error.into(),
        other => serve::failure_to_start(other),
    }
}

fn configure(args: &Args) -> Result<BridgeConfig, Failure> {
    let (mut config, mut settings) =
        (BridgeConfig::new("", &args.data_dir), args.cluster.settings()?);
    let compression = take_producer_settings(&mut settings, &mut config)?;
    config.bootstrap = args.cluster.configure(settings, &mut config.client)?;

    let set = assignments::read(&args.set)?;
    let set = set.iter().map(|(key, value)| (&**key, &**value));
    config.providers = Providers::from_settings(set.clone()).map_err(Failure::usage)?;
    let others = set.clone().filter(|(key, _)| !Providers::is_setting(key));
    #[cfg(feature = "http")]
    let others = {
        config.http = args.http.clone().and_then(|port| port.0);
        config.http_settings = assignments::for_http(set, &config.providers)?;
        others.filter(|(key, _)| !amphour::HttpSettings::is_setting(key))
    };
    if let Some((key, _)) = { others }.next() {
        let advice = "a setting of Kafka's clients goes in --command-config or --command-property";
        return Err(Failure::usage(format_args!(
            "--set {key} has no effect on a bridge; {advice}"
        )));
    }

    assignments::refuse_strays(&args.connectors)?;
    let mut environment = amphour::connector_environment(&args.data_dir);
    (environment.providers, environment.check_topic_setting) = (config.providers.clone(), None);
    let connectors = check_files(&args.connectors, &environment).map_err(|problems| {
        Failure::usage(format_args!("these connectors cannot run:\n{problems}"))
    })?;
    let connectors = connectors.into_iter().map(|it| compressed(it, compression, &environment));
    config.connectors = connectors.collect::<Result<_, _>>().map_err(Failure::usage)?;
    Ok(config)
}

/// Gives the compression of connectors that choose none themselves.
fn take_producer_settings(
    settings: &mut Settings,
    config: &mut BridgeConfig,
) -> Result<Option<Compression>, Failure> {
    settings.take_choice("acks", &[("all", ()), ("-1", ())])?;
    settings.set_millis("delivery.timeout.ms", &mut config.client.retry_timeout)?;
    settings.set_millis("transactional.id.expiration.ms", &mut config.transactional_id_expiry)?;
    settings.set_millis("producer.id.expiration.ms", &mut config.producer_id_expiry)?;
    let codecs = Vec::from_iter(Compression::ALL.iter().map(|&codec| (codec.name(), codec)));
    settings.take_choice("compression.type", &codecs)
}

fn compressed(
    mut connector: Checked,
    codec: Option<Compression>,
    environment: &Environment,
) -> Result<Checked, Problems> {
    match (codec, &connector.config) {
        (Some(codec), ConnectorConfig::Source(_))
            if !connector.settings.redacted().contains_key(COMPRESSION) =>
        {
            connector.settings.set(COMPRESSION, codec.name());
            connector.settings.check(environment)
        }
        _ => Ok(connector),
    }
}

fn announce(bridge: &Bridge, kafka: &str, ready_file: Option<&Path>) -> anyhow::Result<()> {
    let url = bridge.http_url();
    let ready =
        serde_json::json!({ "kafka": kafka, "http": bridge.http_address(), "http_url": url });
    serve::write_ready_file(ready_file, &ready)?;
    let rest = url.map(|url| format!(", REST on {url}/")).unwrap_or_default();
    tracing::info!("ready: Kafka at {kafka}{rest}");
    Ok(())
}
