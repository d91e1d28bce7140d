//! `tagbridge browse`: a server's address space as a tree, a search, or a draft model.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;
use tagbridge_core::text;
use tagbridge_import::sheet::normalised;
use tagbridge_import::tag_models::{self, Class, CrawlOptions, Field, NodeAttributes, SpaceNode};
use tagbridge_model::Node;

use super::ConfigFile;
use super::crawl::{MAX_NODES, crawl, server_named};
use super::model::import::{ModelFolderOptions, report};
use super::output::{self, say};
use crate::service;
use crate::service::commands::browse::LookUp;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// A server of the configuration
    server: String,
    /// The node to start at [default: the Objects folder]
    #[arg(long, value_name = "NODE", aliases = ["node", "under"])]
    from: Option<Node>,
    /// List the nodes whose path or id has all these words
    #[arg(long, value_name = "WORDS", conflicts_with = "out")]
    search: Option<String>,
    /// How many levels to go down [default: 3; all, for --search and --out]
    #[arg(long, value_name = "LEVELS", value_parser = clap::value_parser!(u8).range(1..=CrawlOptions::MAX_DEPTH as i64))]
    depth: Option<u8>,
    /// Stop after reading this many nodes
    #[arg(long, value_name = "COUNT", default_value_t = MAX_NODES as u32, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_nodes: u32,
    /// Which page to show
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    page: u32,
    /// Nodes on a page
    #[arg(long, value_name = "COUNT", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    page_size: u32,
    /// Draft a model of these nodes in this folder, as `model import` would
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    target: ModelFolderOptions,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    let server = server_named(&config, &args.server)?;
    let depth = args.depth.or((args.search.is_none() && args.out.is_none()).then_some(3));
    let options = CrawlOptions {
        depth: depth.map_or(CrawlOptions::MAX_DEPTH, usize::from),
        max_nodes: args.max_nodes as usize,
        described: args.out.is_some(),
        selection: args.target.patterns.selection(),
    };
    let space = crawl(&config, &server, args.from.as_ref(), options)?;
    if let Some(out) = args.out {
        ensure!(
            !space.cut_short,
            "there are more than {} nodes; start lower with --from, or raise --max-nodes",
            args.max_nodes
        );
        let imported = tag_models::import_space(&space, &args.target.destination(out, Some(server)))?;
        return report(&imported, args.target.dry_run, args.json);
    }

    let words: Vec<_> =
        args.search.iter().flat_map(|words| words.split_whitespace()).map(normalised).collect();
    let matches = |at: &usize| {
        let node = &space.items[*at].node;
        let text = normalised(&(space.path(*at).concat() + node.split_once(';').map_or(node, |(_, id)| id)));
        words.iter().all(|word| text.contains(word))
    };
    let all: Vec<_> = (0..space.items.len()).filter(matches).collect();
    let page = all.chunks(args.page_size as usize).nth(args.page as usize - 1).unwrap_or_default();
    let pages = all.len().div_ceil(args.page_size as usize);
    // Values are read only for the nodes on this page.
    let nodes = page.iter().map(|at| space.items[*at].node.clone()).collect();
    let facts = service::ask(&config, LookUp { server, nodes, with_fields: true })?
        .into_iter()
        .map(|found| found.map(|(_, facts)| facts).unwrap_or_default());
    let shown = page.iter().zip(facts).map(|(at, facts)| (&space.items[*at], space.path(*at), facts));
    if args.json {
        let node = |(item, path, facts): (&SpaceNode, Vec<&str>, NodeAttributes)| {
            let NodeAttributes {
                data_type, is_array, value, description, unreadable, published, fields, ..
            } = facts;
            let field = |Field { field, data_type, value, .. }| json!({ "field": field, "data_type": data_type, "value": value });
            let fields: Vec<_> = fields.into_iter().map(field).collect();
            json!({
                "node": item.node, "name": item.name, "path": path, "class": item.class,
                "data_type": data_type, "is_array": is_array, "value": value, "unit": published.unit,
                "range": published.range, "description": description, "unreadable": unreadable,
                "fields": fields,
            })
        };
        let (nodes, complete): (Vec<_>, _) = (shown.map(node).collect(), pages <= 1 && !space.cut_short);
        output::json(&json!({
            "nodes": nodes, "total": all.len(), "page": args.page, "pages": pages, "complete": complete,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let parents: HashSet<_> =
        space.items.iter().filter_map(|item| Some(space.items[item.parent?].node.as_str())).collect();
    let row = |(item, path, facts): (&SpaceNode, Vec<&str>, NodeAttributes)| {
        let name =
            if args.search.is_some() { path.join(" / ") } else { "  ".repeat(path.len() - 1) + &item.name };
        let indent = "  ".repeat(if args.search.is_some() { 1 } else { path.len() });
        let own = [
            name,
            item.node.clone(),
            if item.class == Class::Object { String::new() } else { summary(&facts) },
        ];
        // If a structure's members are nodes, they already have rows of their own.
        let fields = if parents.contains(item.node.as_str()) { Vec::new() } else { facts.fields };
        let field_row = move |Field { field, data_type, value, .. }| {
            let facts = NodeAttributes { data_type, value, ..NodeAttributes::default() };
            [format!("{indent}{field}"), format!("field = \"{field}\""), summary(&facts)]
        };
        std::iter::once(own).chain(fields.into_iter().map(field_row))
    };
    if page.is_empty() {
        say!("No nodes.")?;
    } else {
        output::table(&[], shown.flat_map(row))?;
    }
    if pages > 1 {
        say!("Page {} of {pages}, of {} nodes; choose another with --page.", args.page, all.len())?;
    }
    let levels = usize::from(depth.unwrap_or(u8::MAX)) + usize::from(args.from.is_some());
    if page.iter().any(|at| space.items[*at].class == Class::Object && space.path(*at).len() == levels) {
        say!("To go deeper, give --from NODE or --depth.")?;
    }
    if space.cut_short {
        say!(
            "Only the first {} nodes were read; start lower with --from, or raise --max-nodes.",
            args.max_nodes
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Describes a variable in one line, such as `Float = 2.1 mm/s (0 to 25)`.
fn summary(facts: &NodeAttributes) -> String {
    let length = facts.length.map_or(String::new(), |length| length.to_string());
    let parts = [
        facts
            .data_type
            .as_ref()
            .map(|name| if facts.is_array { format!("{name}[{length}]") } else { name.clone() }),
        facts.value.as_ref().map(|value| format!("= {}", text::shortened(value, 40))),
        facts.published.unit.as_ref().map(|unit| unit.as_str().to_owned()),
        facts.published.range.map(|[low, high]| format!("({low} to {high})")),
        facts.unreadable.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
