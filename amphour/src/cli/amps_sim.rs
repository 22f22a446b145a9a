//! `amphour amps-sim`: the AMPS simulator alone.

mod feed;

use std::io::Write;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use amps_sim::{Config, Simulator};
use anyhow::Context;
use platform::{FileSystem, ScratchFileSystem};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::Failure;

const MAX_REQUEST_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to serve AMPS clients; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9007", value_parser = address)]
    listen: SocketAddr,

    /// A TOML file that declares SOW topics, queues, users and TLS; without one, any logon is accepted
    /// and every topic is journaled
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Also run a synchronous replica at this address
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    replica: Option<SocketAddr>,

    /// Take requests for faults and status here, one line of JSON each, such as {"do":"status"}; it
    /// asks for no password
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    control: Option<SocketAddr>,

    /// Written once serving, with the addresses as JSON: amps, uri, replica, replica_uri, control
    #[arg(long, value_name = "PATH")]
    ready_file: Option<PathBuf>,

    #[command(flatten)]
    parent: super::parent::Args,

    #[command(flatten)]
    feeds: feed::Args,
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    let orphaned = args.parent.orphaned();
    let config = args.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    let feeds = args.feeds.open()?;
    let (simulator, replica) = match args.replica {
        Some(replica) => {
            let [simulator, replica] = Simulator::start_pair_at(config, [args.listen, replica])?;
            (simulator, Some(replica))
        }
        None => (Simulator::start_at(config, args.listen)?, None),
    };

    // What can be loaded at once is, so that "ready" means that a replay will find all of it.
    let (streams, loads): (Vec<_>, Vec<_>) = feeds.into_iter().partition(feed::Feed::takes_time);
    loads.into_iter().try_for_each(|feed| feed.publish_to(&simulator))?;

    super::runtime()?.block_on(async {
        let interrupted = super::interrupted()?;
        let mut ready = json!({ "amps": simulator.address(), "uri": simulator.uri() });
        if let Some(replica) = &replica {
            ready["replica"] = json!(replica.address());
            ready["replica_uri"] = json!(replica.uri());
        }
        if let Some(address) = args.control {
            let listener = TcpListener::bind(address).await;
            let listener = listener.map_err(|cause| amps_sim::Error::Listen { address, cause })?;
            ready["control"] = json!(listener.local_addr()?);
            tracing::info!("taking control requests on {}", listener.local_addr()?);
            tokio::spawn(serve_control(listener, simulator.clone(), replica.clone()));
        }

        // Plain threads, since a read of standard input would hold up the runtime's shutdown.
        let (failed, mut failures) = tokio::sync::mpsc::channel(1);
        for feed in streams {
            let (simulator, failed) = (simulator.clone(), failed.clone());
            std::thread::spawn(move || {
                feed.publish_to(&simulator).map_err(|error| failed.try_send(error))
            });
        }

        if let Some(path) = &args.ready_file {
            // A sync would fail if the reader had already removed the directory.
            ScratchFileSystem::new(false)
                .write_atomic(path, format!("{ready}\n").as_bytes())
                .with_context(|| format!("cannot write the ready file {}", path.display()))?;
        }
        let uris: Vec<_> = [&simulator].into_iter().chain(&replica).map(Simulator::uri).collect();
        tracing::info!("the AMPS simulator is ready; Ctrl-C stops it");
        // Nobody need be listening: a closed standard output is no reason to stop serving.
        let _ = writeln!(std::io::stdout(), "{}", uris.join(","));

        tokio::select! {
            () = interrupted => Ok(()),
            () = orphaned => Ok(()),
            Some(error) = failures.recv() => Err(error.into()),
        }
    })
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found =
        text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:9007"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

const MAX_CONFIG_BYTES: usize = 1 << 20;

fn read_config(path: &Path) -> Result<Config, Failure> {
    let text = platform::read_small_file(path, MAX_CONFIG_BYTES)
        .and_then(|bytes| String::from_utf8(bytes).map_err(std::io::Error::other));
    let text =
        text.map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?;
    Config::from_toml(&text).map_err(|error| Failure::usage(format!("{}: {error}", path.display())))
}

async fn serve_control(listener: TcpListener, simulator: Simulator, replica: Option<Simulator>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                drop(tokio::spawn(answer_requests(stream, simulator.clone(), replica.clone())))
            }
            Err(error) => {
                tracing::warn!("cannot accept a control connection: {error}");
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        }
    }
}

async fn answer_requests(
    stream: TcpStream,
    simulator: Simulator,
    replica: Option<Simulator>,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    while (&mut stream).take(MAX_REQUEST_BYTES).read_line(&mut line).await? > 0 {
        let answer = amps_sim::control(&line, &simulator, replica.as_ref()) + "\n";
        stream.write_all(answer.as_bytes()).await?;
        // A peer that does not send JSON, such as a web page's request, gets no second try.
        if !line.trim_start().starts_with('{') || !line.ends_with('\n') {
            break;
        }
        line.clear();
    }
    Ok(())
}
