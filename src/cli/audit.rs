//! `tagbridge audit`: searches and verifies the audit log.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use jiff::tz::TimeZone;
use tagbridge_core::series::Time;
use tagbridge_core::text::shortened;
use tagbridge_model::config::Config;
use tagbridge_tools::access::audit::{Entry, Filter, KnownHead};
use tagbridge_tools::access::{Outcome, TraceId};

use super::ConfigFile;
use super::output::{self, say};
use crate::service::commands::audit;
use crate::service::{ask, send};

const DEFAULT_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFile,
    /// Print JSON: for `show`, one record a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the records that match, oldest first
    Show(Box<Show>),
    /// Check that no record was changed or removed
    Verify {
        /// A head that was kept elsewhere, which the log must still lead through
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<KnownHead>,
    },
}

#[derive(clap::Args)]
struct Show {
    /// From this time on: RFC 3339, plant time, or a time ago such as -8h
    #[arg(long, visible_alias = "since", value_name = "TIME", allow_hyphen_values = true, value_parser = time)]
    start: Option<String>,
    /// Before this time
    #[arg(long, visible_alias = "until", value_name = "TIME", allow_hyphen_values = true, value_parser = time)]
    end: Option<String>,
    /// As in an access rule, such as token:gateway
    #[arg(long, visible_alias = "caller")]
    agent: Option<String>,
    /// The person for whom the agent acted
    #[arg(long)]
    user: Option<String>,
    /// Calls that named this asset or one below it
    #[arg(long, value_name = "ID")]
    asset: Option<String>,
    /// With --asset: also calls about an area above it, or about no asset in particular
    #[arg(long, requires = "asset")]
    with_areas: bool,
    /// A tool's name, or another action such as reload
    #[arg(long)]
    tool: Option<String>,
    /// ok, error or denied
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,
    /// A trace id, or a whole traceparent
    #[arg(long, visible_alias = "trace", value_name = "ID", value_parser = trace)]
    trace_id: Option<TraceId>,
    /// Only the newest N [default: 100, or all with --json]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
}

/// Checks only the form of a time, since the plant's zone is not known yet.
fn time(text: &str) -> Result<String, String> {
    tagbridge_tools::parse_time(text, jiff::Timestamp::now().into(), &TimeZone::UTC).map(|_| text.into())
}

fn outcome(text: &str) -> Result<Outcome, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().into())
}

fn trace(text: &str) -> anyhow::Result<TraceId> {
    Ok(TraceId::from_traceparent(text).map_or_else(|| text.parse(), Ok)?)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    match args.action {
        Action::Show(options) => show(&config, *options, args.json).map(|()| ExitCode::SUCCESS),
        Action::Verify { head } => verify(&config, head, args.json),
    }
}

fn show(config: &Config, options: Show, json: bool) -> anyhow::Result<()> {
    let Show { start, end, agent, user, asset, with_areas, tool, outcome, trace_id, last } = options;
    let limit = last.or((!json).then_some(DEFAULT_ROWS));
    let filter = Filter { agent, user, tool, outcome, trace_id, last: limit, ..Filter::default() };
    let command = audit::Show { filter, start, end, asset, with_areas };
    if json {
        let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout());
        send(config, command, &mut io::empty(), &mut stdout)?;
        return Ok(stdout.flush()?);
    }
    let mut lines = Vec::new();
    send(config, command, &mut io::empty(), &mut lines)?;
    let lines = lines.split(|&byte| byte == b'\n');
    let entries: Vec<Entry> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    if entries.is_empty() {
        eprintln!("No records match.");
        return Ok(());
    }
    if last.is_none() && entries.len() == DEFAULT_ROWS {
        eprintln!("The newest {DEFAULT_ROWS} records; --last N or --json gives more.");
    }
    // An invalid model must not prevent reading the log, so times then fall back to UTC.
    let zone = config.load_model().map_or(TimeZone::UTC, |model| model.zone().clone());
    let row = |Entry { time, facts, .. }: Entry| {
        [
            Time::from(time).in_zone(&zone),
            shortened(&facts.agent, 48).into_owned(),
            shortened(&facts.user.unwrap_or_default(), 48).into_owned(),
            shortened(&facts.tool, 32).into_owned(),
            facts.outcome.name().into(),
            facts.bytes.to_string(),
            facts.trace_id.to_string(),
            shortened(&facts.arguments.to_string(), 100).into_owned(),
        ]
    };
    let header = ["time", "agent", "user", "tool", "outcome", "bytes", "trace id", "arguments"];
    Ok(output::table(&header, entries.into_iter().map(row))?)
}

fn verify(config: &Config, head: Option<KnownHead>, json: bool) -> anyhow::Result<ExitCode> {
    let has_known_head = head.is_some();
    let found = ask(config, audit::Verify { head })?;
    if json {
        output::json(&found)?;
    } else if found.problems.is_empty() {
        let through = if has_known_head { ", and leads through the given head" } else { "" };
        say!("The chain of {} records is whole{through}.", found.records)?;
        say!("head {}", found.head)?;
    } else {
        found.problems.iter().try_for_each(|problem| say!("{problem}"))?;
        if found.problems_left_out > 0 {
            say!("and {} more", found.problems_left_out)?;
        }
    }
    Ok(output::exit_code(found.problems.is_empty()))
}
