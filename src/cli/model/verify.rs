//! `tagbridge model verify`: compares the model with its live servers, or with a NodeSet file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Serialize;
use tagbridge_collect::{Located, locate};
use tagbridge_core::diagnostic::Severity;
use tagbridge_core::text::counted;
use tagbridge_import::tag_models::{self, Verified};
use tagbridge_model::config::Config;
use tagbridge_model::{Address, Model, Tag};

use crate::cli::output::{self, say};
use crate::cli::{ConfigFile, crawl};
use crate::service;
use crate::service::commands::browse::{Locate, LookUp};

/// The service holds about a kilobyte for each tag that it is asked about at once.
const TAGS_AT_A_TIME: usize = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// A NodeSet2 file, in place of the live servers
    #[arg(long, value_name = "FILE", alias = "against")]
    nodeset: Option<PathBuf>,
    /// The same as --nodeset
    #[arg(conflicts_with = "nodeset", hide = true)]
    file: Option<PathBuf>,
    /// The model's folder [default: the configuration's]
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    /// Only the tags on this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Accept that each numeric node id whose name has changed is still the same variable
    #[arg(long, conflicts_with_all = ["nodeset", "file"])]
    accept_renames: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct VerifyOutput {
    #[serde(flatten)]
    verified: Verified,
    /// For each server that could not be checked, the reason.
    unreachable: Vec<String>,
}

pub fn run(args: &Args, config: &ConfigFile) -> Result<ExitCode> {
    let report = match args.nodeset.as_ref().or(args.file.as_ref()) {
        Some(file) => {
            against_file(&super::load(args.models.as_ref(), config)?, args.server.as_deref(), file)?
        }
        None => {
            let mut config = config.load()?;
            config.models = args.models.clone().unwrap_or(config.models);
            against_servers(&config, args)?
        }
    };
    let VerifyOutput { verified: Verified { tags, problems }, unreachable } = &report;
    let failed =
        problems.iter().filter(|problem| problem.verdict == Severity::Error).count() + unreachable.len();
    if args.json {
        output::json(&report)?;
        return Ok(output::exit_code(failed == 0));
    }
    for problem in problems {
        say!("{}: {} {}: {}", problem.verdict.label(), problem.asset_id, problem.tag, problem.message)?;
        say!("    {}", problem.node)?;
        problem.likely.iter().try_for_each(|node| say!("    likely now: {node}"))?;
    }
    unreachable.iter().try_for_each(|why| output::lines(&format!("error: {why}")))?;
    let warnings = counted(problems.len() + unreachable.len() - failed, "warning");
    say!("Verified {}: {}, {warnings}.", counted(*tags, "tag"), counted(failed, "error"))?;
    Ok(output::exit_code(failed == 0))
}

fn against_file(model: &Model, server: Option<&str>, file: &Path) -> Result<VerifyOutput> {
    let on_server = |tag: &&Tag| {
        tag.server()
            .is_some_and(|own| server.is_none_or(|server| own.is_empty() || own.eq_ignore_ascii_case(server)))
    };
    let tags: Vec<_> = model.tags().iter().filter(on_server).collect();
    ensure!(
        !tags.is_empty(),
        "the model has no tags{}",
        server.map_or(String::new(), |server| format!(" on the server {server}"))
    );
    let space = tag_models::read_node_set(file)?;
    let mut verified = tag_models::verify(&tags, &space.look_up(&tags));
    verified.suggest(&tags, &space);
    Ok(VerifyOutput { verified, unreachable: Vec::new() })
}

fn against_servers(config: &Config, args: &Args) -> Result<VerifyOutput> {
    let model = config.load_model()?;
    let only = args.server.as_deref().map(|name| crawl::server_named(config, name)).transpose()?;
    let mut by_server: IndexMap<&str, Vec<&Tag>> = IndexMap::new();
    for (tag, server) in model.tags().iter().filter_map(|tag| Some((tag, tag.server()?))) {
        if only.as_deref().is_none_or(|only| server == only) {
            by_server.entry(server).or_default().push(tag);
        }
    }
    let mut report = VerifyOutput::default();
    for (server, tags) in by_server {
        let mut verified = match verify_on(config, &model, server, &tags, args.accept_renames) {
            Ok(verified) => verified,
            Err(error) => {
                report.unreachable.push(format!("{error:#}"));
                continue;
            }
        };
        // Browsing loads the server, so it is done only when there is something to look for.
        if verified.has_missing() {
            let options = tag_models::CrawlOptions {
                described: false,
                ..tag_models::CrawlOptions::everything(crawl::MAX_NODES)
            };
            match crawl::crawl(config, server, None, options) {
                Ok(space) => verified.suggest(&tags, &space),
                Err(error) => report.unreachable.push(format!("{error:#}")),
            }
        }
        report.verified.tags += verified.tags;
        report.verified.problems.append(&mut verified.problems);
    }
    Ok(report)
}

fn verify_on(
    config: &Config,
    model: &Model,
    server: &str,
    tags: &[&Tag],
    accept_renames: bool,
) -> Result<Verified> {
    let readers = Vec::from_iter(locate::readers(model, &config.servers[server]));
    let mut located: IndexMap<&Address, Located> = IndexMap::new();
    for readers in readers.chunks(TAGS_AT_A_TIME) {
        let addresses =
            readers.iter().map(|(address, readers)| (address.to_string(), readers.clone())).collect();
        let found = service::ask(config, Locate { server: server.to_owned(), addresses, accept_renames })?;
        located.extend(readers.iter().map(|(address, _)| address).zip(found));
    }
    let located = |tag: &Tag| located.get(tag.address()?);
    // No server has the null node id, so a tag that was not located is reported as missing.
    let node = |tag: &&Tag| match located(tag) {
        Some(located) => located.node.clone().unwrap_or_else(|| "i=0".into()),
        None => tag.source.to_string(),
    };
    let mut found = Vec::with_capacity(tags.len());
    for tags in tags.chunks(TAGS_AT_A_TIME) {
        let nodes = tags.iter().map(node).collect();
        found.extend(service::ask(config, LookUp { server: server.to_owned(), nodes, with_fields: false })?);
    }
    Ok(tag_models::verify_located(tags, &found, |tag| located(tag)?.problem.clone()))
}
