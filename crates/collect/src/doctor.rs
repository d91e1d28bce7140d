//! Connects to one server step by step, as the collector would, and gives a remedy for each step that fails.

use opcua::types::{AttributeId, NodeId, StatusCode};
use tagbridge_core::clock::Clock;
use tagbridge_core::diagnostic::Diagnostic;
use tagbridge_core::health::Problem;
use tagbridge_core::series::Status;
use tagbridge_core::text::printable;
use tagbridge_model::config::{Config, Login, Security};
use tagbridge_model::{Address, Model, Tag};
use tagbridge_opcua::security::Trust;
use tagbridge_opcua::session::{
    Attempt, ConnectError, Layouts, NegotiatedSecurity, PendingSession, ServerLimits, ServerTarget, Step,
};
use tagbridge_opcua::wire::{RequestError, name, without_flags};

use crate::connection::LiveSession;
use crate::locate::{self, FOLLOWED, Location, NotLocated};
use crate::state::skew_warning;
use crate::subscription_check::{MAX_TAGS_TRIED, Outcome, check_subscriptions};
use crate::targets;
use crate::value::{ValueProblem, needs_layout, select};
use crate::{Collector, Explorer, disagreements};

/// The most tags that are listed as failed, and the most as warnings. `model verify` lists them all.
const MAX_TAGS_NAMED: usize = 50;

const STEPS: [(Step, &str); 8] = [
    (Step::Name, "name"),
    (Step::Tcp, "TCP"),
    (Step::Endpoints, "endpoints"),
    (Step::Security, "security"),
    (Step::TheirCertificate, "its certificate"),
    (Step::OurCertificate, "our certificate"),
    (Step::Login, "login"),
    (Step::Session, "session"),
];

struct ServerCheck<'a> {
    target: &'a ServerTarget,
    model: &'a Model,
    findings: Vec<Diagnostic>,
    /// The running service has a session with this address.
    is_collecting: bool,
}

/// Both addresses of a redundant pair are tried. `collector` is the running service's, if this is inside it.
pub async fn doctor(
    config: &Config,
    model: &Model,
    server: &str,
    collector: Option<&Collector>,
) -> Vec<Diagnostic> {
    let target = match targets::named(config, server, Clock::system()) {
        Ok(target) => target,
        Err(problem) => {
            return vec![Diagnostic::error(format!("server {server}"), problem.detail, problem.remedy)];
        }
    };
    let tags: Vec<_> = model.tags().iter().filter(|tag| tag.server() == Some(&target.server.name)).collect();
    let (_listening, standby, mut findings) = (target.listener(), target.partner(), Vec::new());
    for target in [Some(target), standby].iter().flatten() {
        let is_collecting = collector.is_some_and(|collector| collector.session_with(target).is_some());
        let mut check = ServerCheck { target, model, findings, is_collecting };
        let shared = collector.and_then(|collector| collector.session_to_share(target));
        if let Err(ConnectError { step, problem, .. }) = check.run(&tags, shared).await {
            check.failed(STEPS[step as usize].1, problem);
        }
        findings = check.findings;
    }
    findings
}

impl ServerCheck<'_> {
    fn subject(&self, what: &str) -> String {
        let standby = if self.target.standby { " (standby)" } else { "" };
        format!("server {}{standby}: {what}", self.target.server.name)
    }

    fn ok(&mut self, what: &str, message: impl Into<String>) {
        self.findings.push(Diagnostic::ok(self.subject(what), message));
    }

    fn warning(&mut self, what: &str, problem: Problem) {
        self.findings.push(Diagnostic::warning(self.subject(what), problem.detail, problem.remedy));
    }

    fn failed(&mut self, what: &str, problem: Problem) {
        self.findings.push(Diagnostic::error(self.subject(what), problem.detail, problem.remedy));
    }

    async fn run(&mut self, tags: &[&Tag], live: Option<LiveSession>) -> Result<(), ConnectError> {
        let (negotiated, explorer) = match live {
            Some(live) => (live.negotiated, Explorer::from_session(live.session, true, self.target).await),
            None => {
                let pending = self.open_session().await?;
                (pending.negotiated.clone(), Explorer::from_pending(pending, self.target).await)
            }
        };
        self.record_passed_steps(Step::Session, Some(&negotiated));
        let ServerTarget { own, server, clock, .. } = self.target;
        let ours = own.expiry_warning(clock.now()).filter(|_| server.security != Security::None);
        let theirs = negotiated.certificate.as_ref().map(|(theirs, _)| theirs);
        for warning in self.target.certificate_warnings(theirs).into_iter().chain(ours) {
            self.warning("certificates", warning);
        }
        let explorer = explorer.map_err(|fault| Step::Session.request_failed(&fault))?;
        let outcome = self.check_session(&explorer, tags).await;
        explorer.close().await;
        outcome.map_err(|fault| Step::Session.request_failed(&fault))
    }

    async fn open_session(&mut self) -> Result<PendingSession, ConnectError> {
        let mut pending = self
            .target
            .open_channel(Attempt::First)
            .await
            .inspect_err(|failure| self.record_passed_steps(failure.step, None))?;
        pending.log_in(self.target).await.inspect_err(|ConnectError { step, .. }| {
            // Until a session exists, the server may still refuse our certificate.
            let reached = if *step == Step::Login { Step::Login } else { Step::OurCertificate.min(*step) };
            self.record_passed_steps(reached, Some(&pending.negotiated));
        })?;
        Ok(pending)
    }

    /// Records the steps before `until` as passed.
    fn record_passed_steps(&mut self, until: Step, negotiated: Option<&NegotiatedSecurity>) {
        let server = &self.target.server;
        for (step, what) in STEPS.into_iter().filter(|(step, _)| *step < until) {
            let trusted = negotiated.and_then(|negotiated| negotiated.certificate.as_ref());
            let message = match (step, &server.login) {
                (Step::Name, _) => format!("{} resolves", self.target.url()),
                (Step::Tcp, _) if server.reverse_connect.is_some() => "it dials in".into(),
                (Step::Tcp, _) => "it takes connections".into(),
                (Step::Endpoints, _) => "it speaks OPC UA, and lists its endpoints".into(),
                (Step::Security, _) => negotiated
                    .map_or("it offers what is configured".into(), |negotiated| negotiated.security.clone()),
                (Step::TheirCertificate, _) => match trusted {
                    Some((theirs, Trust::Pinned)) => format!("pinned (SHA-256 {})", theirs.facts.sha256),
                    Some((theirs, Trust::Authority)) => {
                        format!("issued by the plant's authority (SHA-256 {})", theirs.facts.sha256)
                    }
                    None if server.security == Security::None => continue,
                    None => "trusted".into(),
                },
                (Step::OurCertificate, _) if server.security == Security::None => continue,
                (Step::OurCertificate, _) => "it trusts ours".into(),
                (_, Login::Anonymous) => "anonymous".into(),
                (_, Login::Password { username, .. }) => format!("as {}", printable(username)),
                (_, Login::Certificate(_)) => "with a user certificate".into(),
            };
            self.ok(what, message);
        }
    }

    async fn check_session(&mut self, explorer: &Explorer, tags: &[&Tag]) -> Result<(), RequestError> {
        let nodes: foldhash::HashSet<_> = tags.iter().map(|tag| &tag.source).collect();
        self.check_limits(explorer.session.limits, nodes.len());
        if let Some(reading) = explorer.session.read_clock().await? {
            let skew = reading.theirs.millis_since(self.target.clock.now() - reading.received.elapsed());
            match skew_warning(skew) {
                Some(problem) => self.warning("clock", problem),
                None => self.ok("clock", format!("{:+.3} s from ours", skew as f64 / 1000.0)),
            }
        }
        let located = explorer.locator().locate(&locate::readers(self.model, &self.target.server)).await?;
        let locate = |address: &Address| {
            let as_written = || {
                let id =
                    explorer.ids(&Vec::from_iter(address.node().cloned())).pop().filter(|id| !id.is_null());
                Location { node: id.ok_or(NotLocated::NoNamespace), followed: false, renumbered_at: None }
            };
            located.get(address).cloned().unwrap_or_else(as_written)
        };
        if let Some(heartbeat) = &self.target.server.heartbeat {
            let id = [locate(&heartbeat.node.clone().into()).node.unwrap_or_default()];
            match explorer.session.read(&id, AttributeId::Value).await?[0].status() {
                status if status.is_bad() => self.failed(
                    "heartbeat",
                    Problem::new(format!("it reads as {}", name(status)), "Correct `heartbeat.node`"),
                ),
                _ => self.ok("heartbeat", "it can be read"),
            }
        }
        let tags: Vec<_> = tags.iter().filter_map(|tag| Some((*tag, locate(tag.address()?)))).collect();
        self.try_subscriptions(explorer, &tags).await?;
        self.check_tags(explorer, &tags).await
    }

    async fn try_subscriptions(
        &mut self,
        explorer: &Explorer,
        tags: &[(&Tag, Location)],
    ) -> Result<(), RequestError> {
        if self.is_collecting && self.target.server.reverse_connect.is_some() {
            self.ok(
                "subscriptions",
                "not tried on the running service's session; `tagbridge status` reports on them",
            );
            return Ok(());
        }
        let ids = tags.iter().filter_map(|(_, location)| location.node.clone().ok());
        let (ids, alarms) = (Vec::from_iter(ids.take(MAX_TAGS_TRIED)), self.target.server.alarms);
        for (what, outcome) in
            check_subscriptions(&explorer.session, &ids, alarms, self.is_collecting).await?
        {
            match outcome {
                Outcome::Works(message) => self.ok(what, message),
                Outcome::Limited(problem) => self.warning(what, problem),
                Outcome::Fails(problem) => self.failed(what, problem),
            }
        }
        Ok(())
    }

    fn check_limits(&mut self, limits: ServerLimits, wanted: usize) {
        let in_subscriptions = limits
            .items_per_subscription
            .zip(limits.subscriptions)
            .map(|(each, count)| each.saturating_mul(count));
        if let Some(most) =
            limits.items.into_iter().chain(in_subscriptions).min().filter(|most| *most < wanted)
        {
            let what = format!("the model has {wanted} nodes on it, and it monitors at most {most}");
            return self.failed(
                "limits",
                Problem::new(what, "Take tags out of the model, or raise the server's limit"),
            );
        }
        let stated = [
            (limits.items_per_call, "items a call"),
            (limits.items_per_subscription, "items a subscription"),
            (limits.items, "items in all"),
            (limits.subscriptions, "subscriptions"),
        ];
        let stated: Vec<_> =
            stated.iter().filter_map(|(most, of)| Some(format!("{} {of}", (*most)?))).collect();
        let message = match stated.is_empty() {
            true => "it states none".into(),
            false => format!("at most {}", stated.join(", ")),
        };
        self.ok("limits", message);
    }

    async fn check_tags(
        &mut self,
        explorer: &Explorer,
        tags: &[(&Tag, Location)],
    ) -> Result<(), RequestError> {
        let (session, mut layouts) = (&explorer.session, Layouts::default());
        let (mut failures, mut warnings) = (Vec::new(), Vec::new());
        for tags in tags.chunks(2000) {
            let ids: Vec<NodeId> =
                tags.iter().map(|(_, location)| location.node.clone().unwrap_or_default()).collect();
            let (values, published) =
                (session.read(&ids, AttributeId::Value).await?, session.published(&ids).await?);
            for ((((tag, location), id), read), published) in tags.iter().zip(&ids).zip(values).zip(published)
            {
                let problem = |what: &str, remedy| (*tag, Problem::new(what, remedy).because(&tag.source));
                if let Err(why) = location.node {
                    failures.push(problem(&why.to_string(), why.remedy()));
                    continue;
                }
                if location.followed {
                    warnings.push(problem(
                        FOLLOWED,
                        "`tagbridge model verify` gives the new id; write that, or a `path`",
                    ));
                }
                let (status, value) = (read.status(), read.value.unwrap_or_default());
                let has_structures =
                    value.scalar_type_id() == Some(opcua::types::VariantScalarTypeId::ExtensionObject);
                let layout = match has_structures && needs_layout(tag) {
                    true => layouts.of_variables(session, std::slice::from_ref(id)).await?.remove(0),
                    false => None,
                };
                let (_, _, value_problem) = select(&value, Status(status.bits()), tag, layout.as_deref());
                let reads_as = format!("it reads as {}", name(status));
                match (without_flags(status), value_problem) {
                    (_, Some(value_problem @ ValueProblem::NotUtf8)) => warnings.push(problem(
                        value_problem.message(),
                        "If it reads wrongly, have the server send UTF-8",
                    )),
                    (_, Some(value_problem)) => failures.push(problem(
                        value_problem.message(),
                        "Correct the tag in the model, or its variable on the server",
                    )),
                    (
                        StatusCode::BadNodeIdUnknown
                        | StatusCode::BadNodeIdInvalid
                        | StatusCode::BadAttributeIdInvalid,
                        _,
                    ) => {
                        failures.push(problem(&reads_as, NotLocated::Refused(status).remedy()));
                    }
                    (StatusCode::BadNotReadable | StatusCode::BadUserAccessDenied, _) => {
                        failures.push(problem(&reads_as, "Let this login read the node"))
                    }
                    _ if !status.is_good() => warnings
                        .push(problem(&reads_as, "Check the instrument and the device behind the server")),
                    _ => warnings.extend(
                        disagreements(tag, &published)
                            .iter()
                            .map(|(_, what)| problem(what, "Correct the model or the server")),
                    ),
                }
            }
        }
        if failures.is_empty() {
            self.ok("tags", format!("all {} are found", tags.len()));
        }
        self.report_tags(failures, Self::failed);
        self.report_tags(warnings, Self::warning);
        Ok(())
    }

    /// Reports the first of the problems one by one, and then how many more there are.
    fn report_tags(&mut self, problems: Vec<(&Tag, Problem)>, report: fn(&mut Self, &str, Problem)) {
        let more = problems.len().saturating_sub(MAX_TAGS_NAMED);
        for (tag, problem) in problems.into_iter().take(MAX_TAGS_NAMED) {
            report(self, &format!("tag {} {}", tag.asset_id, tag.name), problem);
        }
        if more > 0 {
            let remedy = "`tagbridge model verify` lists them all";
            report(self, "tags", Problem::new(format!("and {more} more"), remedy));
        }
    }
}
