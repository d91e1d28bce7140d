//! `tagbridge stdio`: serves the tools over MCP on standard input and output.

use std::process::ExitCode;

use parking_lot::Mutex;
use tagbridge_gateway::serve::mcp::{ErrorData, Server};
use tagbridge_tools::access::Caller;

use super::ConfigFile;
use crate::service;
use crate::service::commands::mcp::Ask;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
}

/// Each request is a control command of its own, so the service may start and stop during a session.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    if !config.access.iter().any(|rule| matches!(rule.agent.as_str(), "stdio" | "*")) {
        tracing::warn!("no [[access]] rule has agent = \"stdio\", so this client gets no tools");
    }
    let config = Mutex::new(config);
    let server = Server::new(Some(Caller::stdio()), move |origin, question| {
        // If the service is not running, the access rules come from this configuration, so it is read again for each
        // request. If the file has become invalid, the last valid one stays in use.
        let config = {
            let mut known = config.lock();
            if let Ok(edited) = args.config.load() {
                *known = edited;
            }
            known.clone()
        };
        service::ask(&config, Ask { trace_id: origin.trace_id, question }).unwrap_or_else(|error| {
            tracing::error!("{error:#}");
            Err(ErrorData::internal_error("tagbridge could not answer. Its standard error says why", None))
        })
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(server.serve_stdio());
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}
