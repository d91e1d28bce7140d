//! `tagbridge demo`: runs the service on a simulated plant, and answers a question with its tools.

mod fields;
mod investigation;
mod plot;
mod site;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use serde_json::json;
use site::Site;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{self, say};
use crate::service::{self, Appliance};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 for MCP and the console [default: 8787, or any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Stop after printing the answer
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The simulated plant runs on a thread of its own, as a real one would run on another machine.
    let simulator_runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let site = Arc::new(Site::build(&simulator_runtime, args.port)?);
    simulator_runtime.spawn(async {
        // Closing the terminal sends SIGHUP. The service would take that as a reload, and keep running unseen.
        signal(SignalKind::hangup())?.recv().await;
        stop()
    });
    let mut printer = None;
    service::run(&site.config_file(), |appliance, address| {
        let (site, appliance) = (site.clone(), appliance.clone());
        printer = Some(std::thread::spawn(move || {
            let printed = print_investigation(&site, &appliance, address.filter(|_| !args.once));
            if args.once || printed.is_err() {
                stop()?;
            }
            printed
        }));
    })?;
    printer.and_then(|printer| printer.join().ok()).transpose()?;
    Ok(ExitCode::SUCCESS)
}

fn stop() -> anyhow::Result<()> {
    Ok(kill(nix::unistd::getpid(), Signal::SIGTERM)?)
}

fn print_investigation(
    site: &Site,
    appliance: &Appliance,
    serving_at: Option<SocketAddr>,
) -> anyhow::Result<()> {
    let model = appliance.model()?;
    let (assets, tags) = (model.assets().len(), model.tags().len());
    say!(
        "A simulated bottling plant is at opc.tcp://{}: {assets} assets, {tags} tags.",
        site.simulator.address
    )?;
    say!("The bridge collects from it, read-only and encrypted, and has a week of its history.")?;
    investigation::print(appliance.toolbox()?)?;
    let Some(address) = serving_at else { return Ok(()) };

    let (url, token) = (format!("http://{address}/mcp"), &site.token);
    let server =
        json!({ "type": "http", "url": url, "headers": { "Authorization": format!("Bearer {token}") } });
    let (program, config) = (std::env::current_exe()?, site.config_file());
    let (program, config) = (program.display(), config.display());
    output::lines(&format!(
        "
Ask it yourself. Paste this into an MCP client's configuration:

  {}

or, for a client that starts its servers itself:

  {}

From a shell:

  {program} call get_current_values asset_id=P-2301 --config {config}

The console:

  http://{address}/console/sign-in#token={token}

Ctrl-C stops the demo and removes its files.",
        json!({ "mcpServers": { "tagbridge": server } }),
        json!({
            "mcpServers": {
                "tagbridge": {
                    "command": program.to_string(),
                    "args": ["stdio", "--config", config.to_string()],
                },
            },
        }),
    ))?;
    Ok(())
}
