//! `tagbridge drafts`: lists and discards drafts, and reports each agent's approval rate.

use std::process::ExitCode;

use tagbridge_core::series::readable::length;
use tagbridge_core::text::shortened;
use tagbridge_tools::outbox::drafts::{AgentDrafts, DraftReport, StoredDraft};

use super::ConfigFile;
use super::output::{self, say};
use crate::service::commands::drafts::{Discard, List, ReportDrafts};
use crate::service::{ask, system_user};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each draft and how far it has got, oldest first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show each agent's approval rate, error rate and time to decision over the last 60 days
    Report {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop trying to deliver a draft
    Discard {
        /// As `drafts list` shows it
        draft_id: String,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    match args.action {
        Action::List { json: true } => output::json(&serde_json::json!({ "drafts": ask(&config, List)? }))?,
        Action::List { json: false } => print_drafts(ask(&config, List)?)?,
        Action::Report { json } => {
            let report = ask(&config, ReportDrafts { user: system_user() })?;
            if json { output::json(&report) } else { print_report(report) }?;
        }
        Action::Discard { draft_id } => {
            ask(&config, Discard { draft_id: draft_id.clone(), user: system_user() })?;
            say!("Draft {draft_id} is discarded.")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_drafts(drafts: Vec<StoredDraft>) -> std::io::Result<()> {
    if drafts.is_empty() {
        return say!("There are no drafts.");
    }
    let header = ["draft", "kind", "created", "asset", "asked by", "state", "attempts", "record", "summary"];
    output::table(&header, drafts.into_iter().map(draft_row))
}

fn print_report(report: DraftReport) -> std::io::Result<()> {
    if report.agents.is_empty() {
        return say!("No drafts were created since {}.", report.start);
    }
    say!("Drafts created since {}", report.start)?;
    let header = [
        "agent",
        "drafts",
        "released",
        "declined",
        "undecided",
        "errors",
        "approval rate",
        "error rate",
        "median time to decision",
    ];
    output::table(&header, report.agents.into_iter().map(agent_row))
}

fn draft_row(
    StoredDraft { draft, state, attempts, reference, problem, decision }: StoredDraft,
) -> [String; 9] {
    let by = decision.and_then(|decision| decision.by).map(|by| format!(" by {by}")).unwrap_or_default();
    [
        draft.draft_id,
        draft.kind.name().into(),
        draft.created,
        draft.asset_id,
        tagbridge_tools::access::Caller::new(draft.agent, draft.user, Vec::new()).to_string(),
        format!("{}{by}", state.name()),
        attempts.to_string(),
        Vec::from_iter(reference.into_iter().chain(problem)).join(": "),
        shortened(&draft.summary, 60).into_owned(),
    ]
}

fn agent_row(agent: AgentDrafts) -> [String; 9] {
    let percent = |rate: Option<f64>| rate.map_or("-".into(), |rate| format!("{:.0}%", 100.0 * rate));
    [
        agent.agent,
        agent.drafts.to_string(),
        agent.released.to_string(),
        agent.declined.to_string(),
        agent.undecided.to_string(),
        agent.errors.to_string(),
        percent(agent.approval_rate),
        percent(agent.error_rate),
        agent.median_seconds_to_decision.map_or("-".into(), length),
    ]
}
