//! The checks behind `tagbridge doctor`: every server, the link, the disk and the clock.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use futures::future::join_all;
use tagbridge_core::diagnostic::Diagnostic;
use tagbridge_gateway::link;

use super::Appliance;

/// If a sync takes longer, commits fall behind, and a power cut could lose more than is promised.
const MAX_SYNC_TIME: Duration = Duration::from_millis(500);

pub(super) fn run_checks(appliance: &Appliance) -> anyhow::Result<Vec<Diagnostic>> {
    let (config, model) = (appliance.config(), appliance.model()?);
    let check_server = |name| tagbridge_collect::doctor(&config, &model, name, appliance.collector());
    let servers = join_all(config.servers.keys().map(String::as_str).map(check_server));
    let (servers, link) =
        appliance.runtime()?.block_on(async { tokio::join!(servers, link::doctor(&config)) });
    let mut findings: Vec<_> = servers.into_iter().flatten().chain(link).collect();
    findings.push(check_disk_writes(&config.data_dir));
    findings.extend(check_disk_space(appliance));
    findings.push(check_clock(appliance));
    Ok(findings)
}

fn check_disk_writes(folder: &Path) -> Diagnostic {
    const SUBJECT: &str = "disk: writing";
    let start = Instant::now();
    let synced = tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&[0; 4096]).and_then(|()| file.sync_data()));
    let took = start.elapsed();
    match synced {
        Err(cause) => Diagnostic::error(
            SUBJECT,
            format!("cannot write in {}: {cause}", folder.display()),
            "Free some space, or mount the disk for writing; the folder must belong to the service's user",
        ),
        Ok(()) if took > MAX_SYNC_TIME => Diagnostic::warning(
            SUBJECT,
            format!("a synced write took {took:.0?}"),
            "Move `data_dir` to a faster disk",
        ),
        Ok(()) => Diagnostic::ok(SUBJECT, format!("a synced write took {took:.1?}")),
    }
}

fn check_disk_space(appliance: &Appliance) -> Vec<Diagnostic> {
    const SUBJECT: &str = "disk: history";
    let health = match appliance.history() {
        Ok(history) => history.health(),
        Err(cause) => {
            let remedy = "Put that right, or restore a backup";
            return vec![Diagnostic::error(SUBJECT, format!("{cause:#}"), remedy)];
        }
    };
    let [used, max_size, free] = [health.bytes, health.max_size, health.free_bytes].map(ByteSize);
    let message = format!("{used} used of {max_size}; the disk has {free} free");
    let room = match health.bytes + health.free_bytes < health.max_size {
        true => Diagnostic::warning(
            SUBJECT,
            message,
            "The disk will fill first. Lower `max_size`, or free some space",
        ),
        false => Diagnostic::ok(SUBJECT, message),
    };
    let problems = health
        .problems
        .into_iter()
        .map(|problem| Diagnostic::warning(SUBJECT, problem, "See `tagbridge status`"));
    std::iter::once(room).chain(problems).collect()
}

fn check_clock(appliance: &Appliance) -> Diagnostic {
    const SUBJECT: &str = "clock";
    const REMEDY: &str = "Set the clock and give it a time server or, if it is right, restart tagbridge";
    let reading = appliance.clock().read();
    if !reading.is_credible {
        Diagnostic::error(SUBJECT, "the system clock is earlier than the last recorded time", REMEDY)
    } else if reading.system_ahead != 0 {
        let off = reading.system_ahead as f64 / 1000.0;
        let message = format!("the system clock is {off:+.0} s from the time that the service is using");
        Diagnostic::error(SUBJECT, message, REMEDY)
    } else {
        Diagnostic::ok(SUBJECT, format!("it is {}", reading.now))
    }
}
