//! Every metric: its name, its meaning and where its value comes from. None names an asset, a tag or an address.

use tagbridge_core::health::{ServerHealth, ServerState};
use tagbridge_core::series::Time;
use tagbridge_gateway::link::Status;
use tagbridge_history::{HistoryHealth, RecordingState};
use tagbridge_tools::Calls;
use tagbridge_tools::access::AuditHealth;

use crate::service::StatusReport;

pub(super) struct Snapshot {
    pub report: StatusReport,
    pub lag_millis: i64,
    pub calls: Calls,
    pub audit: AuditHealth,
}

pub(super) type Labels = Vec<(&'static str, String)>;
type Series = Vec<(Labels, f64)>;

/// A counter if its name ends in `_total`, and otherwise a gauge.
pub(super) struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub read: fn(&Snapshot) -> Series,
}

const fn metric(name: &'static str, help: &'static str, read: fn(&Snapshot) -> Series) -> Metric {
    Metric { name, help, read }
}

/// Returns a series without labels. An unknown value is left out, and never reported as 0.
fn one(value: impl Into<Option<f64>>) -> Series {
    value.into().map(|value| (Vec::new(), value)).into_iter().collect()
}

fn by(label: &'static str, values: impl IntoIterator<Item = (impl ToString, f64)>) -> Series {
    values.into_iter().map(|(name, value)| (vec![(label, name.to_string())], value)).collect()
}

fn unix_seconds(time: Time) -> f64 {
    time.timestamp().as_second() as f64
}

impl Snapshot {
    fn servers<V: Into<Option<f64>>>(&self, read: fn(&ServerHealth) -> V) -> Series {
        let used = self.report.servers.iter().filter(|server| server.state != ServerState::Unused);
        by("server", used.filter_map(|server| Some((&server.name, read(server).into()?))))
    }

    fn history<V: Into<Option<f64>>>(&self, read: fn(&HistoryHealth) -> V) -> Series {
        one(self.report.history.as_ref().and_then(|health| read(health).into()))
    }

    fn link(&self, read: fn(&Status) -> f64) -> Series {
        one(self.report.link.as_ref().map(read))
    }
}

#[rustfmt::skip]
pub(super) const METRICS: &[Metric] = &[
    metric("build_info", "1, with the `version` and the `site`",
        |s| vec![(vec![("version", s.report.version.clone()), ("site", s.report.site.clone())], 1.0)]),
    metric("start_time_seconds", "When the service started", |s| one(s.report.running_since.map(unix_seconds))),
    metric("problems", "Problems that `tagbridge status` lists", |s| one(s.report.problems.len() as f64)),
    metric("warnings", "Warnings that `tagbridge status` lists", |s| one(s.report.warnings.len() as f64)),

    metric("server_up", "1 while a `server` is connected and not stale",
        |s| s.servers(|server| f64::from(server.state == ServerState::Connected))),
    metric("server_on_standby", "1 while a `server` is read at its standby address",
        |s| s.servers(|server| f64::from(server.on_standby))),
    metric("server_clock_skew_seconds", "How far the clock of a `server` is ahead of ours",
        |s| s.servers(|server| server.clock_skew_seconds)),
    metric("server_connections_total", "Connections made to a `server`",
        |s| s.servers(|server| server.counters.connections as f64)),
    metric("server_values_total", "Values received from a `server`",
        |s| s.servers(|server| server.counters.values as f64)),
    metric("server_republished_total", "Lost responses that a `server` sent again",
        |s| s.servers(|server| server.counters.republished as f64)),
    metric("server_overflows_total", "Times that values were lost in or from the queues of a `server`",
        |s| s.servers(|server| server.counters.overflows as f64)),
    metric("server_replaced_timestamps_total", "Values from a `server` whose timestamp was implausible and was replaced",
        |s| s.servers(|server| server.counters.replaced_timestamps as f64)),
    metric("server_backfilled_values_total", "Values read from the history of a `server` to fill gaps",
        |s| s.servers(|server| server.counters.backfilled_values as f64)),
    metric("server_alarm_events_total", "Alarm events received from a `server`",
        |s| s.servers(|server| server.counters.alarm_events as f64)),

    metric("tags", "Tags in the model", |s| one((s.report.tags.good + s.report.tags.bad) as f64)),
    metric("tags_good", "Tags with a good value now", |s| one(s.report.tags.good as f64)),
    metric("tags_in_gap", "Tags without a good value now, by the gap's `reason`",
        |s| by("reason", s.report.tags.by_reason.iter().map(|(reason, tags)| (reason, *tags as f64)))),
    metric("lag_seconds", "How far behind the present the newest complete data from connected servers is",
        |s| one(s.lag_millis as f64 / 1000.0)),

    metric("history_recording", "1 while samples are being stored",
        |s| s.history(|history| f64::from(history.state == RecordingState::Recording))),
    metric("history_samples_total", "Samples stored", |s| s.history(|history| history.samples_written as f64)),
    metric("history_written_bytes_total", "Bytes that history has written",
        |s| s.history(|history| history.bytes_written as f64)),
    metric("history_commit_seconds", "How long the latest commit took to reach the disk",
        |s| s.history(|history| history.commit_seconds)),
    metric("history_bytes", "Size of the history", |s| s.history(|history| history.bytes as f64)),
    metric("history_max_bytes", "The setting `history.max_size`", |s| s.history(|history| history.max_size as f64)),
    metric("history_keep_seconds", "The setting `history.keep`", |s| s.history(|history| history.keep_days * 86_400.0)),
    metric("history_room_seconds", "How much history fits `history.max_size` and the disk, at the recent rate",
        |s| s.history(|history| history.days_that_fit.map(|days| days * 86_400.0))),
    metric("history_damaged_files", "History files found damaged",
        |s| s.history(|history| history.damaged_files as f64)),
    metric("disk_free_bytes", "Free space on the data folder's disk",
        |s| s.history(|history| history.free_bytes as f64)),
    metric("certificate_expiry_seconds", "When a `certificate` expires, as a Unix time",
        |s| by("certificate", s.report.certificates.iter().map(|one| (&one.name, unix_seconds(one.expires))))),

    metric("archive_backlog_seconds", "How much history has not reached the archive",
        |s| one(s.report.archive.as_ref().map(|archive| archive.backlog_seconds))),

    metric("link_up", "1 while connected to the broker", |s| s.link(|link| f64::from(link.connected))),
    metric("link_connections_total", "Connections made to the broker", |s| s.link(|link| link.connections as f64)),
    metric("link_requests_total", "Requests that came over the link", |s| s.link(|link| link.requests as f64)),
    metric("link_dropped_total", "Messages from the broker that were dropped, by `reason`",
        |s| by("reason", s.report.link.iter().flat_map(|link| &link.dropped).map(|(why, n)| (why.name(), *n as f64)))),

    metric("calls_total", "Calls by `outcome`: ok, error, denied, or busy when refused for load", |s| {
        let Calls { ok, error, denied, .. } = s.calls;
        let counts = [("ok", ok), ("error", error), ("denied", denied), ("busy", s.audit.refused_for_load)];
        by("outcome", counts.map(|(outcome, count)| (outcome, count as f64)))
    }),
    metric("call_seconds_total", "Time that calls took, including time queued and time waiting for the audit log",
        |s| one(s.calls.time.as_secs_f64())),
    metric("calls_running", "Calls in progress, including this scrape", |s| one(s.calls.running as f64)),
    metric("calls_waiting", "Calls queued by the concurrency limit", |s| one(s.calls.waiting as f64)),
];
