//! `get_data_health`: whether the numbers can be trusted now. It names no address, node, path or secret.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_core::health::Health;
use tagbridge_core::series::{GapReason, Quality};
use tagbridge_history::InForce;
use tagbridge_model::Tag;

use crate::{Completeness, Context, Scope, Tool, ToolError, page};

const MAX_PROBLEMS: usize = 100;

pub struct GetDataHealth;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// This asset and all below it. Left out: the whole plant.
    asset_id: Option<String>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub now: String,
    pub servers: Vec<Server>,
    pub tags: Counts,
    pub history: Storage,
    pub problems: Vec<Problem>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Server {
    pub name: String,
    pub state: String,
    pub since: Option<String>,
    pub clock_skew_seconds: Option<f64>,
    pub problem: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Counts {
    pub good: u64,
    pub bad: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Storage {
    #[schemars(with = "String")]
    pub state: tagbridge_history::RecordingState,
    pub keep_days: f64,
    pub days_that_fit: Option<f64>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Problem {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset_id: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Arc<str>>,
    pub problem: String,
}

impl Problem {
    fn general(problem: String) -> Problem {
        Problem { problem, ..Problem::default() }
    }

    fn of_tag(tag: &Tag, problem: String) -> Problem {
        Problem {
            asset_id: Some(tag.asset_id.clone()),
            tag: Some(tag.name.clone()),
            ..Problem::general(problem)
        }
    }
}

impl Tool for GetDataHealth {
    const NAME: &'static str = "get_data_health";
    const TITLE: &'static str = "Get data health";
    const DESCRIPTION: &'static str = "Read-only. Whether data is arriving now: each server's connection and clock, \
        tags without a good value and why, and storage. Do not use it for the health of machines, or for past \
        outages, which show as gaps. At most 100 problems a page.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let scope = context.scope(arguments.asset_id.as_deref())?;
        let collecting = context.collector_health();
        let storage = context.history().health();

        let mut problems: Vec<_> =
            context.store_problems().into_iter().chain(storage.problems).map(Problem::general).collect();
        let servers = servers(context, &scope, collecting.as_ref(), &mut problems);
        let tags = count_tags(context, &scope, &collecting.unwrap_or_default(), &mut problems)?;
        let (problems, completeness) = page(problems, arguments.cursor.as_deref(), MAX_PROBLEMS, "problems")?;
        let tenths = |days: f64| (days * 10.0).round() / 10.0;
        let history = Storage {
            state: storage.state,
            keep_days: tenths(storage.keep_days),
            days_that_fit: storage.days_that_fit.map(tenths),
        };
        Ok(Output { now: context.stamp(context.now), servers, tags, history, problems, completeness })
    }
}

/// Lists only the servers that supply the scope's tags, so that a caller learns nothing about other parts of the plant.
fn servers(
    context: &Context<'_>,
    scope: &Scope<'_>,
    health: Option<&Health>,
    problems: &mut Vec<Problem>,
) -> Vec<Server> {
    let names: indexmap::IndexSet<&str> = scope.tags.iter().filter_map(|tag| tag.server()).collect();
    let Some(health) = health else {
        const STOPPED: &str = "The tagbridge service is not running, so nothing is being collected";
        problems.push(Problem::general(STOPPED.into()));
        let stopped = |name: &str| Server {
            name: name.into(),
            state: "stopped".into(),
            since: None,
            clock_skew_seconds: None,
            problem: Some(STOPPED.into()),
        };
        return names.into_iter().map(stopped).collect();
    };
    problems.extend(health.warnings.iter().map(|warning| Problem::general(warning.summary.clone())));
    let is_whole_plant = scope.root.is_none() && context.sees_everything();
    let shown = health.servers.iter().filter(|server| is_whole_plant || names.contains(server.name.as_str()));
    let rows = shown.map(|server| {
        let diagnostic = server.problem.iter().chain(&server.warnings);
        problems.extend(diagnostic.map(|diagnostic| Problem {
            server: Some(server.name.clone()),
            ..Problem::general(diagnostic.summary.clone())
        }));
        Server {
            name: server.name.clone(),
            state: server.state.to_string(),
            since: Some(context.stamp(server.since)),
            clock_skew_seconds: server.clock_skew_seconds.map(|skew| (skew * 1000.0).round() / 1000.0),
            problem: server.problem.as_ref().map(|problem| problem.summary.clone()),
        }
    });
    rows.collect()
}

fn count_tags(
    context: &mut Context<'_>,
    scope: &Scope<'_>,
    health: &Health,
    problems: &mut Vec<Problem>,
) -> Result<Counts, ToolError> {
    let (mut counts, mut warnings) = (Counts::default(), Vec::new());
    for tag in &scope.tags {
        let first = health.tag_problems.partition_point(|known| known.tag < tag.ix);
        let mut is_explained = false;
        for known in health.tag_problems[first..].iter().take_while(|known| known.tag == tag.ix) {
            is_explained |= known.kind.stops_values();
            let list = if known.kind.stops_values() { &mut *problems } else { &mut warnings };
            list.push(Problem::of_tag(tag, known.message.clone()));
        }
        let why = match context.in_force(tag, context.now)? {
            InForce::Sample(sample) if sample.quality() == Quality::Good => {
                counts.good += 1;
                continue;
            }
            InForce::Sample(sample) if sample.status.quality() == Quality::Good => {
                Some("Its value is missing or not a number".into())
            }
            InForce::Sample(sample) => Some(format!("Its status is {}", context.status_name(sample.status))),
            InForce::Gap { reason: reason @ (GapReason::Stale | GapReason::Overflow), .. } => {
                Some(format!("It has no good value: {reason}"))
            }
            InForce::Gap { reason: GapReason::Undefined, .. } => context
                .formula_conflict(tag)
                .or_else(|| Some("Its formula has no finite result, as after a division by zero".into())),
            // The cause is listed once for its server or for the appliance, and not again for each tag.
            InForce::Gap { .. } => None,
        };
        counts.bad += 1;
        problems.extend(why.filter(|_| !is_explained).map(|why| Problem::of_tag(tag, why)));
    }
    problems.append(&mut warnings);
    Ok(counts)
}
