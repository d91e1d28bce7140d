//! `tagbridge simulate`: serves a tag model as OPC UA servers, for trials before the real ones can be reached.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tagbridge_model::Model;
use tagbridge_model::config::{Server, is_loopback};
use tagbridge_simulator::{HealthyPlant, Setup, Simulator};

use super::ConfigFile;
use super::output::say;
use crate::service::{SignalRequest, Supervisor};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Serve this tag model, with no configuration
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    /// Serve every tag here [default: a server's own URL if that is on loopback, else 127.0.0.1:4840]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// How often values change
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    every: Duration,
    /// Keep the simulator's certificate here [default: ~/.local/state/tagbridge/simulator]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
}

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 4840);

fn interval(text: &str) -> Result<Duration, &'static str> {
    let length = tagbridge_model::toml_file::parse_duration(text).filter(|length| length.as_millis() >= 100);
    length.ok_or("give 100ms or more, like 500ms or 2s")
}

/// Where the configuration expects the server, if that is on this machine.
fn loopback_address(server: &Server) -> Option<SocketAddr> {
    let url = url::Url::parse(&server.url).ok().filter(is_loopback)?;
    let ip = url.host_str()?.trim_matches(['[', ']']).parse().unwrap_or(DEFAULT_ADDRESS.ip());
    Some(SocketAddr::new(ip, url.port().unwrap_or(DEFAULT_ADDRESS.port())))
}

/// Returns a persistent folder for the simulator's certificate, so that an appliance that trusts it still does after a
/// restart.
fn state_folder() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let folder =
        state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("tagbridge/simulator");
    std::fs::create_dir_all(&folder).ok().map(|()| folder)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (model, servers) = match &args.models {
        Some(dir) => (Model::load(dir)?, IndexMap::new()),
        None => args.config.load().and_then(|config| Ok((config.load_model()?, config.servers)))?,
    };
    let model = Arc::new(model);
    let scratch = tempfile::tempdir()?;
    let pki = args.pki.clone().or_else(state_folder).unwrap_or_else(|| scratch.path().to_owned());

    let address_of = |server: Option<&Server>| {
        args.listen.or_else(|| loopback_address(server?)).unwrap_or(DEFAULT_ADDRESS)
    };
    let addresses: IndexMap<_, _> =
        servers.values().map(|server| (&*server.name, address_of(Some(server)))).collect();
    let mut setups = IndexMap::new();
    let empty = |listen| Setup {
        listen,
        paths: vec![],
        tags: vec![],
        heartbeats: vec![],
        every: args.every,
        pki: &pki,
    };
    for server in servers.values() {
        let setup = setups.entry(addresses[&*server.name]).or_insert_with_key(|listen| empty(*listen));
        setup.paths.extend(
            url::Url::parse(&server.url).map(|url| url.path().to_owned()).ok().filter(|path| path.len() > 1),
        );
        setup.heartbeats.extend(server.heartbeat.iter().map(|heartbeat| &heartbeat.node));
    }
    for (tag, server) in model.tags().iter().filter_map(|tag| Some((tag, tag.server()?))) {
        let listen = addresses.get(server).copied().unwrap_or_else(|| address_of(None));
        setups.entry(listen).or_insert_with(|| empty(listen)).tags.push(tag);
    }
    anyhow::ensure!(!setups.is_empty(), "the model has no tags to serve");

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut supervisor = Supervisor::new()?;
        let plant = Arc::new(HealthyPlant::new(&model, jiff::Timestamp::now().into()));
        let mut running = Vec::new();
        for (listen, setup) in setups {
            let tags = setup.tags.len();
            let simulator = Simulator::start(&model, plant.clone(), setup).await?;
            say!("serving {} tags at opc.tcp://{}", tags - simulator.left_out.len(), simulator.address)?;
            for server in servers.values().filter(|server| addresses[&*server.name] == listen) {
                if loopback_address(server) != Some(listen) {
                    say!("  for server {}: put this URL in place of {}", server.name, server.url)?;
                }
            }
            for tag in &simulator.left_out {
                tracing::warn!("{tag} is left out: its node has no room for it beside the other tags there");
            }
            running.push(simulator);
        }
        say!("certificate SHA-256: {}", running[0].fingerprint())?;
        while supervisor.next(|| true).await != SignalRequest::Stop {}
        Ok(ExitCode::SUCCESS)
    })
}
