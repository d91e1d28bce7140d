//! `GET /metrics`, for Prometheus. A scrape takes the same path as a tool call: rules, rate limit and audit.

mod catalogue;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tagbridge_gateway::serve::Refused;
use tagbridge_gateway::serve::rest::RequestOrigin;
use tagbridge_tools::{Origin, ToolError, ToolErrorKind};

use self::catalogue::{Labels, METRICS, Snapshot};
use super::{Appliance, StatusReport};

const NAME: &str = "metrics";

pub(super) fn routes(appliance: Arc<Appliance>) -> Router {
    Router::new().route("/metrics", routing::get(answer)).with_state(appliance)
}

async fn answer(State(appliance): State<Arc<Appliance>>, RequestOrigin(origin): RequestOrigin) -> Response {
    let scraped = tokio::task::spawn_blocking(move || scrape(&appliance, &origin)).await;
    match scraped.unwrap_or_else(|cause| Err(unavailable(cause))) {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(ToolError { kind, message }) => {
            let status = match kind {
                ToolErrorKind::Forbidden => StatusCode::FORBIDDEN,
                ToolErrorKind::Busy { .. } => StatusCode::TOO_MANY_REQUESTS,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            };
            Refused::new(status, message).into_response()
        }
    }
}

fn unavailable(cause: impl std::fmt::Display) -> ToolError {
    ToolError::unavailable("The metrics could not be read", cause)
}

fn scrape(appliance: &Appliance, origin: &Origin) -> Result<String, ToolError> {
    let toolbox = appliance.toolbox().map_err(unavailable)?;
    toolbox.run_authorized(origin, NAME, NAME, &serde_json::json!({}), |context| {
        if !context.sees_everything() {
            let message = "Metrics describe the whole site, so their access rule needs assets = [\"*\"].";
            return Err(ToolError::new(ToolErrorKind::Forbidden, message));
        }
        let complete_until = context.complete_until(context.visible_tags());
        let snapshot = Snapshot {
            report: StatusReport::of(appliance).map_err(unavailable)?,
            lag_millis: context.now.millis_since(complete_until).max(0),
            calls: toolbox.calls(),
            audit: toolbox.stores().audit.health(),
        };
        let text = encode(&snapshot).map_err(unavailable)?;
        let bytes = text.len();
        Ok((text, bytes))
    })
}

fn encode(snapshot: &Snapshot) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("tagbridge");
    for metric in METRICS {
        let series = (metric.read)(snapshot);
        if let Some(name) = metric.name.strip_suffix("_total") {
            let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
            for (labels, value) in series {
                family.get_or_create(&labels).inc_by(value);
            }
            registry.register(name, metric.help, family);
        } else {
            let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
            for (labels, value) in series {
                family.get_or_create(&labels).set(value);
            }
            registry.register(metric.name, metric.help, family);
        }
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map(|()| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_metric_and_no_other() {
        let rows =
            METRICS.iter().map(|metric| format!("| `tagbridge_{}` | {} |\n", metric.name, metric.help));
        let table = format!("|---|---|\n{}\n", rows.collect::<String>());
        assert!(include_str!("../../../docs/monitoring.md").contains(&table), "it should have:\n{table}");
    }

    #[test]
    fn the_alert_rules_use_only_metrics_that_exist() {
        let named: Vec<_> = include_str!("../../../docs/prometheus/alerts.yml")
            .split(|c: char| !c.is_ascii_lowercase() && c != '_')
            .filter_map(|word| word.strip_prefix("tagbridge_"))
            .collect();
        assert!(!named.is_empty());
        for name in named {
            assert!(METRICS.iter().any(|metric| metric.name == name), "{name}");
        }
    }
}
