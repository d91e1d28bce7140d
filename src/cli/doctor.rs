//! `tagbridge doctor`.

use std::process::ExitCode;

use super::{ConfigFile, output};
use crate::finding::Verdict;
use crate::service::orders::status::Doctor;

#[derive(clap::Args)]
#[command(after_help = "While the service runs, the trials run inside it, with its sandbox and credentials.")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let findings = crate::service::ask(&args.config.load()?, Doctor)?;
    let all_well = findings.iter().all(|finding| finding.verdict != Verdict::Failed);
    if args.json {
        output::json(&serde_json::json!({ "healthy": all_well, "findings": findings }))?;
    } else {
        let rows = findings.into_iter().flat_map(|finding| {
            let verdict = match finding.verdict {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Failed => "FAILED",
            };
            let remedy = finding.remedy.map(|remedy| [String::new(), String::new(), format!("→ {remedy}")]);
            std::iter::once([verdict.into(), finding.subject, finding.message]).chain(remedy)
        });
        output::table(&[], rows)?;
    }
    Ok(output::verdict(all_well))
}
