//! `tagbridge status`: prints the state of the servers, the link, the tags, the disk and the certificates.

use std::process::ExitCode;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use serde_json::Value;
use tagbridge_core::series::Time;
use tagbridge_core::series::readable::wall_clock;

use super::ConfigFile;
use super::output::{self, say};
use crate::service::StatusReport;
use crate::service::commands::status::Status;

/// The fields of a report that hold a time.
const TIME_FIELDS: [&str; 6] = ["now", "running_since", "since", "expires", "certificate_expires", "oldest"];

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 when there is no problem, and 1 when there is. Warnings do not count."
)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = crate::service::ask(&args.config.load()?, Status)?;
    let zone = TimeZone::get(&report.timezone).unwrap_or(TimeZone::UTC);
    if args.json {
        let mut json = serde_json::to_value(&report)?;
        format_times(&mut json, &zone);
        json["running"] = report.running_since.is_some().into();
        json["healthy"] = report.problems.is_empty().into();
        output::json(&json)?;
    } else {
        print(&report, &zone)?;
    }
    Ok(output::exit_code(report.problems.is_empty()))
}

fn format_times(json: &mut Value, zone: &TimeZone) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| format_times(item, zone)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value.as_i64().filter(|_| TIME_FIELDS.contains(&name.as_str())) {
                    Some(millis) => *value = Time::from_millis(millis).in_zone(zone).into(),
                    None => format_times(value, zone),
                }
            }
        }
        _ => {}
    }
}

fn print(report: &StatusReport, zone: &TimeZone) -> std::io::Result<()> {
    let minute = |time: Time| wall_clock(&time.in_zone(zone), "%Y-%m-%d %H:%M");
    let running =
        report.running_since.map_or("not running".into(), |since| format!("running since {}", minute(since)));
    say!("tagbridge {}, site {}: {running} ({})", report.version, report.site, report.timezone)?;
    say!()?;

    let mut rows = Vec::new();
    for server in &report.servers {
        let mut facts = vec![format!("{} since {}", server.state, minute(server.since))];
        facts.extend(server.on_standby.then(|| "on its standby".into()));
        facts.extend(server.security.clone());
        facts.extend(server.clock_skew_seconds.map(|skew| format!("clock {skew:+.1} s")));
        rows.push([format!("server {}", server.name), facts.join("; ")]);
    }
    let tags = format!("{} good, {} without a good value", report.tags.good, report.tags.bad);
    rows.push(["tags".into(), tags]);
    if let Some(link) = &report.link {
        let state = if link.connected { "connected to" } else { "cannot reach" };
        let dropped: u64 = link.dropped.values().sum();
        let facts = format!(
            "{state} {} since {}; {} requests, {dropped} messages dropped",
            link.broker,
            minute(link.since),
            link.requests
        );
        rows.push(["link".into(), facts]);
    }
    rows.push(["listens on".into(), report.http.map_or("nothing".into(), |address| address.to_string())]);
    rows.push(["MCP".into(), report.mcp_revisions.join(", ")]);
    if let Some(history) = &report.history {
        let [used, max_size, free] = [history.bytes, history.max_size, history.free_bytes].map(ByteSize);
        let mut facts = vec![format!(
            "{used} of {max_size}; {free} free on the disk; keeps {:.0} days",
            history.keep_days
        )];
        facts.extend(
            history.days_that_fit.filter(|days| *days < 10_000.0).map(|days| format!("{days:.0} fit")),
        );
        facts.extend(history.oldest.map(|oldest| format!("from {}", minute(oldest))));
        rows.push(["history".into(), facts.join("; ")]);
    }
    if let Some(archive) = &report.archive {
        let hours = archive.backlog_seconds / 3600.0;
        let backlog = |oldest| format!("{hours:.1} h not sent yet, the oldest from {}", minute(oldest));
        rows.push(["archive".into(), archive.oldest_unsent.map_or("has everything".into(), backlog)]);
    }
    rows.extend(report.audit_head.clone().map(|head| ["audit head".into(), head]));
    for certificate in &report.certificates {
        let days = certificate.expires.millis_since(report.now) / 86_400_000;
        let facts = format!("{}: until {} ({days} days)", certificate.name, minute(certificate.expires));
        rows.push(["certificate".into(), facts]);
    }
    output::table(&[], rows)?;

    say!()?;
    report.warnings.iter().try_for_each(|warning| output::lines(&format!("warning: {warning}")))?;
    report.problems.iter().try_for_each(|problem| output::lines(&format!("PROBLEM: {problem}")))?;
    if report.problems.is_empty() { say!("No problems.") } else { Ok(()) }
}
