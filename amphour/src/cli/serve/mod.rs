//! `amphour serve`: the broker and its connectors.

pub(super) mod assignments;
#[cfg(feature = "etcd")]
mod cluster;
mod listeners;
mod running;
mod server_properties;

use std::collections::BTreeMap;
use std::env;
use std::fs::Permissions;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use amphour::{Address, Durability, NewTopic, ServerConfig, ServerError, Settings};
use anyhow::Context;
use bridge::config::{Providers, check_files};
use platform::{FileSystem, ScratchFileSystem};
use rustix::process::{Resource, Rlimit};
use sd_notify::NotifyState;

use self::listeners::{ClientListener, Given};
use self::running::Running;
use self::server_properties::ServerProperties;
use super::Failure;

/// The setting that `--etcd` stands for.
const ETCD: &str = "etcd.endpoints";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    amphour serve source.json\n  \
    amphour serve --ephemeral --listen 127.0.0.1:0 --topic orders:3 --ready-file ready.json\n  \
    amphour serve --data-dir /var/lib/amphour --set num.partitions=6")]
pub(crate) struct Args {
    /// Connectors to run: Kafka Connect's JSON, flat JSON or .properties
    #[arg(value_name = "CONNECTOR_FILE")]
    connectors: Vec<PathBuf>,

    /// Where the partitions live [default: ./amphour-data]
    #[arg(long, env = "AMPHOUR_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Use a temporary directory that is removed on exit, and serve the test controls under /_test/;
    /// the defaults become `--durability os` and a free HTTP port
    #[arg(long, env = "AMPHOUR_EPHEMERAL", value_parser = clap::builder::BoolishValueParser::new())]
    ephemeral: bool,

    /// Where Kafka clients connect, and optionally what they are told to connect to; port 0 picks
    /// a free one; repeat the flag for more listeners. NAME is SSL, SASL_SSL, SASL_PLAINTEXT,
    /// PLAINTEXT or one in listener.security.protocol.map [default: 127.0.0.1:9092]
    #[arg(long, env = "AMPHOUR_LISTEN", value_name = "[NAME://]HOST:PORT[=ADVERTISED]")]
    #[arg(value_delimiter = ',', value_parser = listeners::parse)]
    listen: Vec<ClientListener>,

    /// What the first listener's clients are told to connect to [default: the address that each client reached]
    #[arg(long, env = "AMPHOUR_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Address>,

    /// Where the console, the metrics and Kafka Connect's REST API are served [default: 127.0.0.1:8083]
    #[cfg(feature = "http")]
    #[arg(long, env = "AMPHOUR_HTTP", value_name = "HOST:PORT|off", value_parser = http_port)]
    http: Option<HttpPort>,

    /// This broker's id, which no other node of its cluster may have [default: the data directory's, or 1]
    #[arg(long, env = "AMPHOUR_NODE_ID", value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    node_id: Option<i32>,

    /// Be one node of the cluster that this etcd coordinates; its prefix, login and TLS are the
    /// etcd.* settings
    #[cfg(feature = "etcd")]
    #[arg(long, env = "AMPHOUR_ETCD", value_name = "URL[,URL]", hide_env_values = true)]
    etcd: Vec<String>,

    /// When a record is acknowledged and shown to consumers [default: disk]
    #[arg(long, env = "AMPHOUR_DURABILITY", ignore_case = true)]
    durability: Option<DurabilityArg>,

    /// A Kafka server.properties; flags and --set win over it
    #[arg(long, env = "AMPHOUR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// One broker setting by Kafka's name, such as num.partitions=6; repeat the flag for more, or
    /// put semicolons between them
    #[arg(long, env = "AMPHOUR_SET", value_name = "KEY=VALUE", hide_env_values = true)]
    set: Vec<String>,

    /// Create a topic at the start, unless it exists; repeat the flag for more
    #[arg(long, env = "AMPHOUR_TOPIC", value_name = "NAME[:PARTITIONS]")]
    #[arg(value_delimiter = ',', value_parser = topic)]
    topic: Vec<NewTopic>,

    #[command(flatten)]
    parent: super::parent::Args,

    /// Written once serving, with the addresses as JSON: kafka, http, http_url, listeners
    #[arg(long, env = "AMPHOUR_READY_FILE", value_name = "PATH")]
    ready_file: Option<PathBuf>,

    /// The form of the log on standard error; AMPHOUR_LOG chooses what is in it
    #[arg(long, env = "AMPHOUR_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    #[arg(value_enum, default_value_t)]
    pub(super) log_format: super::logging::Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DurabilityArg {
    /// Once it is synced to disk, so that it survives a power cut
    Disk,
    /// Once the operating system has it, as in Kafka; it survives a crash of the process
    Os,
}

#[cfg(feature = "http")]
#[derive(Clone)]
pub(super) struct HttpPort(pub(super) Option<Address>);

#[cfg(feature = "http")]
pub(super) fn http_port(text: &str) -> Result<HttpPort, String> {
    match text.eq_ignore_ascii_case("off") {
        true => Ok(HttpPort(None)),
        false => {
            text.parse().map(|address| HttpPort(Some(address))).map_err(|e| format!("{e}, or off"))
        }
    }
}

fn topic(text: &str) -> Result<NewTopic, &'static str> {
    let Some((name, count)) = text.split_once(':') else { return Ok(NewTopic::new(text)) };
    let count = count.parse().ok().filter(|&count| count > 0);
    let mut topic = NewTopic::new(name);
    topic.partitions = Some(count.ok_or("expected NAME:PARTITIONS, such as orders:3")?);
    Ok(topic)
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let mut orphaned = std::pin::pin!(args.parent.orphaned());
    if args.ephemeral && args.data_dir.is_some() && !flag_overrules_data_dir(&args) {
        return Err(Failure::usage(
            "--ephemeral makes its own directory; drop it, or --data-dir and AMPHOUR_DATA_DIR",
        ));
    }
    let temporary = args.ephemeral.then(temporary_directory).transpose()?;
    let config = configure(&args, temporary.as_ref().map(|dir| dir.path()))?;
    raise_descriptor_limit();
    platform::keep_freed_buffers();

    super::runtime()?.block_on(async {
        let interrupted = super::interrupted()?;
        let data_dir = config.broker.data_dir.clone();
        let is_new = !data_dir.exists();
        let (is_member, interrupted_early) = (is_member(&config), super::interrupted()?);
        let may_be_slow = is_member || !is_new && !args.ephemeral;
        let given_up = async {
            note_slow_start(&data_dir, is_member).await;
            tokio::select! {
                () = interrupted_early => {}
                () = &mut orphaned => {}
            }
        };
        let started = tokio::select! {
            started = Running::start(config, args.ephemeral) => Some(started),
            () = given_up, if may_be_slow => None,
        };
        if is_new {
            // Also after a failure, since to the next start the directory is no longer new.
            let _ = std::fs::set_permissions(&data_dir, owner_only());
        }
        let Some(started) = started else {
            tracing::info!("stopping; the next start takes the recovery up again");
            // Returning would wait for the recovery's threads.
            std::process::exit(0)
        };
        let server = started.map_err(failure_to_start)?;
        let mut outcome = announce(&server, &data_dir, args.ready_file.as_deref());
        if outcome.is_ok() {
            tell_systemd(NotifyState::Ready);
            tokio::select! {
                () = interrupted => {}
                () = orphaned => {}
                reason = server.expelled() => outcome = Err(anyhow::anyhow!(reason)),
            }
            begin_to_stop(args.ready_file.as_deref());
        }
        shut_down(server).await?;
        Ok(outcome?)
    })
}

pub(super) fn failure_to_start(error: ServerError) -> Failure {
    match error {
        ServerError::Unguarded(_) => Failure::usage(error),
        _ => error.into(),
    }
}

/// A flag wins over a variable, so `--ephemeral` works in an image that sets a data directory.
fn flag_overrules_data_dir(args: &Args) -> bool {
    env::var_os("AMPHOUR_EPHEMERAL").is_none()
        && env::var_os("AMPHOUR_DATA_DIR").map(PathBuf::from) == args.data_dir
}

/// A data directory holds the AMPS passwords of connectors that are made over REST.
fn owner_only() -> Permissions {
    Permissions::from_mode(0o700)
}

/// Recovery can take minutes, as can the wait for etcd, and being cut short does neither any harm.
/// A start that is quick ends before this does, and is then stopped in the usual way.
async fn note_slow_start(data_dir: &Path, is_member: bool) {
    tokio::time::sleep(Duration::from_secs(2)).await;
    let joining = if is_member { "joining the cluster, or " } else { "" };
    tracing::info!("still {joining}recovering {}", data_dir.display());
}

#[cfg_attr(not(feature = "etcd"), expect(unused_variables))]
fn is_member(config: &ServerConfig) -> bool {
    #[cfg(feature = "etcd")]
    return config.cluster.is_some();
    #[cfg(not(feature = "etcd"))]
    false
}

pub(super) fn begin_to_stop(ready_file: Option<&Path>) {
    tell_systemd(NotifyState::Stopping);
    tracing::info!("stopping");
    // It would send whoever reads it next to a port that is closed.
    let _ = ready_file.map(std::fs::remove_file);
}

pub(super) async fn shut_down(server: impl Into<Running>) -> Result<(), Failure> {
    Ok(unless_interrupted(server.into().shutdown()).await??)
}

/// A second signal gives up on a clean stop, which a stalled disk could hold up for ever.
pub(super) async fn unless_interrupted<T>(stop: impl Future<Output = T>) -> Result<T, Failure> {
    let interrupted_again = super::interrupted()?;
    tokio::select! {
        stopped = stop => Ok(stopped),
        () = interrupted_again => {
            tracing::warn!("stopping at once; the next start recovers as after a crash");
            std::process::exit(1)
        }
    }
}

pub(super) fn temporary_directory() -> anyhow::Result<tempfile::TempDir> {
    let made = tempfile::Builder::new().prefix("amphour-").permissions(owner_only()).tempdir();
    made.context("cannot make a temporary directory; set TMPDIR to one that can be written")
}

pub(super) fn loopback(port: u16) -> Address {
    SocketAddr::from(([127, 0, 0, 1], port)).into()
}

/// Checks everything that can be checked before the data directory is touched.
fn configure(args: &Args, temporary: Option<&Path>) -> Result<ServerConfig, Failure> {
    let set = settings_of_flags(args)?;
    let has_etcd = set.iter().any(|(key, _)| key == ETCD);
    let file =
        args.config.as_deref().map(|path| ServerProperties::read(path, has_etcd)).transpose();
    let file = file.map_err(Failure::usage)?.unwrap_or_default();
    let mut config = ServerConfig::new(match temporary.or(args.data_dir.as_deref()) {
        Some(given) => given.to_owned(),
        None => file.data_dir().map_err(Failure::usage)?.unwrap_or("amphour-data".into()),
    });

    config.topics = args.topic.clone();
    #[cfg(feature = "http")]
    {
        let default = HttpPort(Some(loopback(if args.ephemeral { 0 } else { 8083 })));
        config.http = args.http.clone().unwrap_or(default).0;
    }
    config.broker.reserve_room = !args.ephemeral;
    config.broker.lanes = std::thread::available_parallelism().map_or(1, usize::from);
    config.broker.durability = match (args.durability, args.ephemeral) {
        (Some(DurabilityArg::Disk), _) | (None, false) => Durability::Disk,
        (Some(DurabilityArg::Os), _) | (None, true) => Durability::Os,
    };

    let settings = file.settings.iter().chain(&set).map(|(key, value)| (&**key, &**value));
    config.providers = Providers::from_settings(settings.clone()).map_err(Failure::usage)?;
    let given = Given { in_file: by_key(&file.settings), by_flag: by_key(&set) };
    #[cfg(feature = "etcd")]
    let settings = {
        if args.ephemeral && given.get(ETCD).is_some() {
            return Err(Failure::usage("--ephemeral is for a single broker; drop it, or --etcd"));
        }
        cluster::read(&given, &mut config).map_err(Failure::usage)?;
        let is_member = is_member(&config);
        settings.filter(move |(key, _)| !(is_member && cluster::is_setting(key)))
    };
    let listening =
        listeners::configure(&args.listen, args.advertise.as_ref(), &given, &mut config);
    listening.map_err(Failure::usage)?;
    let settings =
        settings.filter(|(key, _)| !Providers::is_setting(key) && !listeners::is_setting(key));
    #[cfg(feature = "http")]
    let settings = {
        config.http_settings = assignments::for_http(settings.clone(), &config.providers)?;
        settings.filter(|(key, _)| !amphour::HttpSettings::is_setting(key))
    };
    config.broker.settings = Settings::new(settings).map_err(Failure::usage)?;

    assignments::refuse_strays(&args.connectors)?;
    let mut environment = amphour::connector_environment(&config.broker.data_dir);
    environment.providers = config.providers.clone();
    config.connectors = check_files(&args.connectors, &environment).map_err(|problems| {
        Failure::usage(format_args!("these connectors cannot run:\n{problems}"))
    })?;
    Ok(config)
}

/// Those of `--set`, and then those that have flags of their own.
fn settings_of_flags(args: &Args) -> Result<Vec<(String, String)>, Failure> {
    let mut set = assignments::read(&args.set)?;
    set.extend(args.node_id.map(|id| ("node.id".into(), id.to_string())));
    #[cfg(feature = "etcd")]
    set.extend((!args.etcd.is_empty()).then(|| (ETCD.into(), args.etcd.join(","))));
    Ok(set)
}

fn by_key(settings: &[(String, String)]) -> BTreeMap<&str, &str> {
    settings.iter().map(|(key, value)| (&**key, &**value)).collect()
}

/// It does nothing unless we run as a service of `Type=notify`.
pub(super) fn tell_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot reach systemd through NOTIFY_SOCKET: {error}");
    }
}

/// The usual soft limit of 1024 is for programs that use `select`. The JVM raises it too.
fn raise_descriptor_limit() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    // Where this is refused, the log keeps within the limit that there is.
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn announce(server: &Running, data_dir: &Path, ready_file: Option<&Path>) -> anyhow::Result<()> {
    let ((kafka, http), url) = (server.addresses(), server.http_url());
    let ready =
        serde_json::json!({ "kafka": kafka[0], "http": http, "http_url": url, "listeners": kafka });
    write_ready_file(ready_file, &ready)?;
    let rest = url.map(|url| format!(", REST on {url}/")).unwrap_or_default();
    let ports = kafka.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(" and ");
    tracing::info!("ready: Kafka on {ports}{rest}, data in {}", data_dir.display());
    Ok(())
}

pub(super) fn write_ready_file(
    path: Option<&Path>,
    ready: &serde_json::Value,
) -> anyhow::Result<()> {
    let Some(path) = path else { return Ok(()) };
    // It means nothing once this process has gone, so it is not worth a sync.
    ScratchFileSystem::new(false)
        .write_atomic(path, format!("{ready}\n").as_bytes())
        .with_context(|| format!("cannot write the ready file {}", path.display()))
}
