//! Fills gaps from the history that a server keeps. It reads one node and one page at a time, and pauses between
//! requests.

mod events;
mod filler;
mod pages;
mod values;

use std::sync::Arc;
use std::time::Duration;

pub use pages::BackfillError;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Time, Window};
use tagbridge_history::History;
use tagbridge_history::alarms::AlarmLog;
use tagbridge_model::Model;
use tagbridge_model::config::Timestamps;
use tagbridge_opcua::blocking;
use tagbridge_opcua::session::{ServerTarget, Session};
use tagbridge_opcua::state_files::StateFile;
use tokio::sync::mpsc;
use values::{TagHistory, fillable_gaps};

use crate::alarms::RecoveredEvents;
use crate::state::{BackfillPlan, BackfillTag};

/// At the first connection, event history is read this far back, to find alarms that may still be active.
const FIRST_EVENTS_MILLIS: i64 = 7 * 86_400_000;
/// A crash turns the last seconds before it into a gap, so each round begins this much before the last one ended.
const OVERLAP_MILLIS: i64 = 60_000;
const TAGS_AT_A_TIME: usize = 2000;
/// After this many failed rounds in a row, which take about 40 minutes, what the server still refuses stays a gap.
const MAX_FAILED_ROUNDS: u32 = 9;

/// Gaps before this time have been asked for, and what was found is on disk. A round that is cut short leaves it as
/// it was, so the next round does that work again.
#[derive(Default, Serialize, Deserialize)]
struct AskedUntil(Option<Time>);

impl StateFile for AskedUntil {
    const FILE: &str = "backfill.json";
}

/// What a running backfill reports to the server's task.
pub enum Progress {
    /// The number of values found since the last report.
    Values(u64),
    Events(RecoveredEvents),
}

/// One round of backfill.
pub struct Backfill {
    pub session: Arc<Session>,
    pub history: History,
    pub alarms: AlarmLog,
    pub target: ServerTarget,
    pub model: Arc<Model>,
    pub keep: Duration,
    pub plan: BackfillPlan,
    /// How many rounds in a row have failed before this one.
    pub failed_rounds: u32,
    pub progress: mpsc::Sender<Progress>,
}

/// Lets a round go on past a gap that the server refuses for now, and remembers the refusal.
fn defer_refusal(
    outcome: Result<(), BackfillError>,
    first: &mut Option<BackfillError>,
) -> Result<(), BackfillError> {
    match outcome {
        Err(refusal @ BackfillError::Incomplete(_)) => _ = first.get_or_insert(refusal),
        Err(BackfillError::NotKept) => {}
        other => other?,
    }
    Ok(())
}

impl Backfill {
    pub async fn run(self) -> Result<(), BackfillError> {
        let (server, until) = (&self.target.server, self.plan.watermark);
        if !server.backfill {
            return Ok(());
        }
        let AskedUntil(asked) = self.target.files.load();
        let window = Window::new(asked.unwrap_or(Time::MIN).max(until - self.keep), until);
        let (mut refusal, store_failures) = (None, self.history.backfill_failures());
        if server.alarms && self.plan.server.has_event_history {
            let earliest = if asked.is_some() { Time::MIN } else { until.plus_millis(-FIRST_EVENTS_MILLIS) };
            unless_unsupported(
                self.fill_events(Window::new(window.start().max(earliest), until), &mut refusal).await,
            )?;
        }
        let filled = unless_unsupported(self.fill_values(window, &mut refusal).await);
        let history = self.history.clone();
        blocking(move || history.flush_backfill()).await?;
        filled?;
        if self.history.backfill_failures() != store_failures {
            return Err(BackfillError::Store("a write failed".into()));
        }
        if let Some(refusal) = refusal.filter(|_| self.failed_rounds < MAX_FAILED_ROUNDS) {
            return Err(refusal);
        }
        self.target.files.try_save(&AskedUntil(Some(until.plus_millis(-OVERLAP_MILLIS)))).await;
        Ok(())
    }

    /// When the server started, by our clock.
    fn server_started(&self) -> Time {
        self.plan
            .server
            .started
            .map_or(Time::MIN, |time| time.plus_millis(-self.plan.skew.millis().unwrap_or(0)))
    }

    async fn fill_values(
        &self,
        window: Window,
        refusal: &mut Option<BackfillError>,
    ) -> Result<(), BackfillError> {
        let correction = match self.target.server.timestamps {
            Timestamps::Auto => self.plan.skew.correction(),
            Timestamps::Source => 0,
            // History has only source timestamps, and this setting says that they are not to be believed.
            Timestamps::Receipt => return Ok(()),
        };
        let (session, history, started) = (&*self.session, &self.history, self.server_started());
        for sources in self.plan.tags.chunks(TAGS_AT_A_TIME) {
            let (store, model) = (history.clone(), self.model.clone());
            let tags: Vec<_> = sources.iter().map(|source| source.tag).collect();
            let found =
                blocking(move || fillable_gaps(&store, tags.iter().map(|tag| model.tag(*tag)), window))
                    .await?;
            for (BackfillTag { tag, node, layout, valid_from }, gaps) in sources.iter().zip(found) {
                let (tag, layout) = (self.model.tag(*tag), layout.as_deref());
                for gap in gaps.iter().filter(|gap| gap.window.start() >= *valid_from) {
                    let mut added = 0;
                    let source = TagHistory { session, history, tag, node, layout, correction, started };
                    let outcome = source.fill(gap, &mut added).await;
                    let _ = self.progress.send(Progress::Values(added)).await;
                    defer_refusal(outcome, refusal)?;
                }
            }
        }
        Ok(())
    }
}

fn unless_unsupported(outcome: Result<(), BackfillError>) -> Result<(), BackfillError> {
    if matches!(outcome, Err(BackfillError::Unsupported)) { Ok(()) } else { outcome }
}
