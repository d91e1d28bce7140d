//! Fills gaps in the alarm log from the server's event history.

use opcua::types::{HistoryEvent, ObjectId};
use tagbridge_core::series::{Time, Window};
use tagbridge_opcua::blocking;
use tokio::sync::oneshot;

use super::pages::{BackfillError, HistoryPages};
use super::{Backfill, Progress, defer_refusal};
use crate::alarms::{ReceivedEvent, RecoveredEvents};

impl Backfill {
    pub(super) async fn fill_events(
        &self,
        window: Window,
        refusal: &mut Option<BackfillError>,
    ) -> Result<(), BackfillError> {
        let (log, server) = (self.alarms.clone(), self.target.server.name.clone());
        let gaps = blocking(move || log.gaps(&server, window)).await;
        for gap in gaps.map_err(|cause| BackfillError::Store(format!("{cause:#}")))?.iter() {
            defer_refusal(self.fill_event_gap(gap.window).await, refusal)?;
        }
        Ok(())
    }

    async fn fill_event_gap(&self, gap: Window) -> Result<(), BackfillError> {
        let correction = self.plan.skew.correction();
        let theirs = Window::new(gap.start().plus_millis(correction), gap.end().plus_millis(correction));
        let mut pages = HistoryPages::<HistoryEvent>::new(&self.session, ObjectId::Server.into(), theirs);
        // Only an older event shows that the server's history goes back to the start of the gap.
        let mut complete_from = pages.entry_before().await?.map(|_| gap.start());
        while let Some(page) = pages.next().await? {
            let decode = |fields| ReceivedEvent::from_fields(fields, None, correction);
            let events: Vec<_> = page.into_iter().filter_map(|event| decode(event.event_fields?)).collect();
            complete_from = complete_from.or(events.first().map(|first| first.event.time));
            self.store_events(events, None, None).await?;
        }
        let closed = complete_from.map(|from| Window::new(from.max(self.server_started()), gap.end()));
        let baseline = self.plan.receives_alarm_states.then_some(gap.end());
        self.store_events(Vec::new(), closed.filter(|window| !window.is_empty()), baseline).await
    }

    /// Returns when they are on disk.
    async fn store_events(
        &self,
        events: Vec<ReceivedEvent>,
        closed: Option<Window>,
        baseline: Option<Time>,
    ) -> Result<(), BackfillError> {
        let (stored, confirmation) = oneshot::channel();
        let _ =
            self.progress.send(Progress::Events(RecoveredEvents { events, closed, baseline, stored })).await;
        confirmation.await.map_err(|_| BackfillError::Store("the alarm log could not be written".into()))
    }
}
