//! The report that `tagbridge status` prints.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tagbridge_core::health::{ServerHealth, ServerState};
use tagbridge_core::series::{GapReason, Time};
use tagbridge_gateway::{link, serve, tls};
use tagbridge_history::{History, InForce, RecordingState};
use tagbridge_model::Model;
use tagbridge_model::config::Config;

use super::Appliance;

const WARN_BEFORE_EXPIRY: std::time::Duration = std::time::Duration::from_secs(60 * 86_400);
const MAX_TAGS_NAMED: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct StatusReport {
    pub version: String,
    pub site: String,
    pub now: Time,
    pub timezone: String,
    pub running_since: Option<Time>,
    pub servers: Vec<ServerHealth>,
    pub link: Option<link::Status>,
    pub http: Option<std::net::SocketAddr>,
    pub mcp_revisions: Vec<String>,
    pub tags: TagCounts,
    pub history: Option<tagbridge_history::HistoryHealth>,
    pub archive: Option<tagbridge_tools::ArchiveStatus>,
    pub audit_head: Option<String>,
    pub certificates: Vec<Certificate>,
    /// What is losing data or preventing answers now, each with its remedy.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TagCounts {
    pub good: usize,
    pub bad: usize,
    /// The tags without a good value, counted by the reason of their gap.
    pub by_reason: BTreeMap<GapReason, usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Certificate {
    pub name: String,
    pub expires: Time,
}

impl StatusReport {
    /// Builds the report. A store that cannot be opened is listed in `problems`, and does not make this fail.
    pub fn of(appliance: &Appliance) -> anyhow::Result<StatusReport> {
        let (config, model) = (appliance.config(), appliance.model()?);
        let mut report = StatusReport {
            version: tagbridge_core::VERSION.into(),
            site: config.site.clone(),
            now: appliance.clock().now(),
            timezone: model.calendar().zone_name().into(),
            running_since: appliance.running_since,
            servers: Vec::new(),
            link: appliance.edge.load().as_ref().map(|edge| edge.status()),
            http: config.http.as_ref().map(|http| http.listen),
            mcp_revisions: serve::mcp::revisions().iter().map(ToString::to_string).collect(),
            tags: TagCounts::default(),
            history: None,
            archive: None,
            audit_head: None,
            certificates: Vec::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
        };
        match appliance.collector() {
            Some(collector) => report.add_collection(collector.health(&model), &model),
            None => {
                report.problems.push("the service is not running. Start it: systemctl start tagbridge".into())
            }
        }
        if let Some(link) = report.link.as_ref().filter(|link| !link.connected) {
            report.problems.push(format!("link: {}", link.problem.as_deref().unwrap_or("not connected yet")));
        }
        if let Some(part) = appliance.failed_part() {
            report.problems.push(format!(
                "{part} has had an internal error, which the log describes. Restart: systemctl restart tagbridge"
            ));
        }
        if let Some(why) = &*appliance.refused_reload.lock() {
            report.problems.push(format!("the last reload was refused, and a restart would fail too: {why}"));
        }
        if let Err(cause) = report.add_stores(appliance, &model) {
            report.problems.push(format!("{cause:#}"));
        }
        report.warnings.extend(appliance.discovery_status.warnings(&model));
        report.add_tls_certificates(&config);
        Ok(report)
    }

    fn add_collection(&mut self, health: tagbridge_core::health::Health, model: &Model) {
        self.warnings.extend(health.warnings.iter().map(ToString::to_string));
        self.certificates.extend(
            health.certificate_expires.map(|expires| Certificate { name: "our OPC UA".into(), expires }),
        );
        for server in &health.servers {
            let name = format!("server {}", server.name);
            match &server.problem {
                Some(problem) => self.problems.push(format!("{name}: {problem}")),
                None if server.state == ServerState::Connecting => {
                    self.problems.push(format!("{name}: not connected yet"))
                }
                None => {}
            }
            self.warnings.extend(server.warnings.iter().map(|warning| format!("{name}: {warning}")));
            self.certificates.extend(server.certificate_expires.map(|expires| Certificate { name, expires }));
        }
        self.servers = health.servers;
        for (stops_values, list) in [(true, &mut self.problems), (false, &mut self.warnings)] {
            let mut found =
                health.tag_problems.iter().filter(|problem| problem.kind.stops_values() == stops_values);
            for problem in found.by_ref().take(MAX_TAGS_NAMED) {
                let tag = model.tag(problem.tag);
                list.push(format!("{} {}: {}", tag.asset_id, tag.name, problem.message));
            }
            if let rest @ 1.. = found.count() {
                list.push(format!("{rest} more about tags. List them: tagbridge call get_data_health"));
            }
        }
    }

    fn add_stores(&mut self, appliance: &Appliance, model: &Model) -> anyhow::Result<()> {
        let history = appliance.history()?;
        let health = history.health();
        let is_recording = matches!(health.state, RecordingState::Recording | RecordingState::Stopped);
        let follows_clock = health.clock_difference_seconds == 0.0;
        let list = if is_recording && follows_clock { &mut self.warnings } else { &mut self.problems };
        list.extend(health.problems.iter().map(|problem| format!("history: {problem}")));
        self.history = Some(health);
        self.warnings.extend(super::retention::lowered_outside_history(appliance.clock()));
        self.tags = count_tags(history, model)?;

        let audit = appliance.audit()?.health();
        self.audit_head = Some(audit.head.to_string());
        self.warnings.extend(audit.warning);
        let stores = appliance.toolbox()?.stores();
        self.problems.extend(stores.problems());
        self.warnings.extend(stores.damage_warnings());

        self.archive = appliance.toolbox()?.archive_status()?;
        self.warnings.extend(self.archive.iter().flat_map(|archive| archive.warnings.clone()));
        self.problems.extend(self.archive.iter().filter_map(|archive| archive.problem.clone()));
        Ok(())
    }

    fn add_tls_certificates(&mut self, config: &Config) {
        for (name, file) in tls_certificates(config) {
            // An unreadable file needs no report here, because it would have made the start or the reload fail.
            let Ok(expires) = tls::expiry(file) else { continue };
            if expires < self.now + WARN_BEFORE_EXPIRY {
                let (list, tense) = if expires < self.now {
                    (&mut self.problems, "expired")
                } else {
                    (&mut self.warnings, "expires")
                };
                list.push(format!(
                    "the {name} certificate {tense} at {expires}. Replace {}, and reload",
                    file.display()
                ));
            }
            self.certificates.push(Certificate { name: name.into(), expires });
        }
    }
}

fn tls_certificates(config: &Config) -> impl Iterator<Item = (&'static str, &Path)> {
    let (broker, http) = (config.link.as_ref().map(|link| &link.broker), config.http.as_ref());
    let files = [
        ("link client", broker.and_then(|broker| Some(&broker.client.as_ref()?.cert_file))),
        ("link CA", broker.and_then(|broker| broker.ca_file.as_ref())),
        ("[http]", http.and_then(|http| Some(&http.tls.as_ref()?.cert_file))),
    ];
    files.into_iter().filter_map(|(name, file)| Some((name, file?.as_path())))
}

fn count_tags(history: &History, model: &Model) -> Result<TagCounts, tagbridge_history::Error> {
    let (mut reader, mut by_reason) = (history.reader(), BTreeMap::new());
    let collected = || model.tags().iter().filter(|tag| tag.formula().is_none());
    for tag in collected() {
        let reason = match reader.current(tag)? {
            InForce::Gap { reason, .. } => reason,
            InForce::Sample(sample) => match sample.quality().gap_reason() {
                Some(reason) => reason,
                None => continue,
            },
        };
        *by_reason.entry(reason).or_default() += 1;
    }
    let bad = by_reason.values().sum();
    Ok(TagCounts { good: collected().count() - bad, bad, by_reason })
}
