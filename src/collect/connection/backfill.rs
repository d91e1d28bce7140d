//! Asking a server that keeps history for what we missed: one node and one page at a time, resting between.

use std::sync::Arc;

use opcua::types::{AttributeId, ExtensionObject, HistoryData, HistoryEvent, NodeId, ObjectId, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::filling::{Filling, Piece};
use super::pages::{Pages, events, raw_values};
use super::{Connection, Settings};
use crate::analysis::{Stretch, Walker};
use crate::collect::intake::{Update, select};
use crate::collect::kept::Kept;
use crate::collect::session::{Layout, Session, value_as};
use crate::collect::wire::{Fault, bare};
use crate::collect::{Problem, alarms, blocking};
use crate::config::Timestamps;
use crate::model::Tag;
use crate::series::{Gap, GapReason, Gaps, Sample, Time, Window};

/// How far past a gap to look for a value that shows history to reach that far.
const BEYOND_MILLIS: i64 = 60_000;
/// At a first connection, how far back to look for alarms that may still stand.
const FIRST_ALARMS_MILLIS: i64 = 7 * 86_400_000;
const NOTIFIER_HISTORY_READ: u8 = 0x04;

/// Gaps before this time have been asked for. It is on disk, so a backfill that is cut short is taken up again.
#[derive(Default, Serialize, Deserialize)]
struct AskedUntil(Option<Time>);

impl Kept for AskedUntil {
    const FILE: &str = "backfill.json";
}

/// Collects the gaps that the server may have data for.
#[derive(Default)]
struct Missing(Gaps);

impl Walker for Missing {
    fn hold(&mut self, _: &Sample, _: Window) {}

    fn stretch(&mut self, _: &Stretch) -> bool {
        true
    }

    fn gap(&mut self, gap: Gap) {
        if matches!(gap.reason, GapReason::LinkLost | GapReason::ApplianceDown | GapReason::Overflow) {
            // One reason for all, so that neighbours are asked for together.
            self.0.push(Gap { reason: GapReason::LinkLost, ..gap });
        }
    }
}

impl Connection {
    /// `started` is when the server did, by our clock.
    pub(super) async fn backfill(&self, session: &Session, started: Time) -> Result<(), Fault> {
        let settings = self.settings();
        if !settings.target.server.backfill {
            return Ok(());
        }
        let (until, sources) = {
            let intake = self.intake.lock();
            // Source timestamps are all that history has, and with "receipt" they are not believed.
            let believed = settings.target.server.timestamps != Timestamps::Receipt;
            let kept =
                intake.items().filter(|(_, item)| believed && item.historized && item.granted().is_some());
            let taps = kept.flat_map(|(_, item)| item.taps.iter().map(move |tap| (item, tap)));
            let sources = taps.filter_map(|(item, tap)| {
                Some((
                    settings.model.lookup(&tap.asset_id, &tap.spec.name)?.ix,
                    intake.node_id(item)?,
                    item.layout.clone(),
                ))
            });
            (intake.covered(), sources.collect::<Vec<_>>())
        };
        let AskedUntil(asked) = settings.target.shelf.load();
        let window = Window::new(asked.unwrap_or(Time::MIN).max(until - settings.keep), until);
        let mut stored = true;
        for (tag, node, layout) in sources {
            match self
                .backfill_tag(session, &settings, (settings.model.tag(tag), node, layout), window, started)
                .await?
            {
                Ok(()) => {}
                Err(cause) => {
                    self.warn(&Problem::new("its history cannot be stored", "Check the disk").because(cause));
                    stored = false;
                    break;
                }
            }
        }
        let first = Window::new(window.start().max(until.plus_millis(-FIRST_ALARMS_MILLIS)), until);
        if settings.target.server.alarms {
            self.backfill_alarms(session, if asked.is_some() { window } else { first }, started).await?;
        }
        if stored {
            settings.target.shelf.note(&AskedUntil(Some(until))).await;
        }
        Ok(())
    }

    /// The inner error is the store's.
    async fn backfill_tag(
        &self,
        session: &Session,
        settings: &Settings,
        (tag, node, layout): (&Tag, NodeId, Option<Arc<Layout>>),
        window: Window,
        started: Time,
    ) -> Result<Result<(), crate::history::Error>, Fault> {
        let (history, own) = (self.stores.history.clone(), tag.clone());
        let finding = blocking(move || {
            let (mut reader, mut missing) = (history.reader(), Missing::default());
            reader.walk(&own, window, &mut missing)?;
            let resumed = |gap: &Gap| Ok((gap.window, reader.at(&own, gap.window.end())?));
            missing.0.iter().map(resumed).collect::<Result<Vec<_>, _>>()
        });
        let gaps = match finding.await {
            Ok(gaps) => gaps,
            Err(cause) => return Ok(Err(cause)),
        };
        let corrected = settings.target.server.timestamps == Timestamps::Auto;
        let correction = if corrected { self.intake.lock().skew.correction() } else { 0 };
        let samples = |data: Option<ExtensionObject>| {
            let values =
                data.and_then(|data| data.into_inner_as::<HistoryData>()?.data_values).unwrap_or_default();
            let sample = |update: Update| {
                let (value, status, _) = select(&update.value, update.status, tag, layout.as_deref());
                let time = update.source.filter(|_| bare(status.0.into()) != StatusCode::BadBoundNotFound)?;
                Some(Sample { time: time.plus_millis(-correction), value, status })
            };
            values.into_iter().map(Update::from).filter_map(sample).collect::<Vec<_>>()
        };
        for (gap, resumed) in gaps {
            let theirs = Window::new(
                gap.start().plus_millis(correction),
                gap.end().plus_millis(correction + BEYOND_MILLIS),
            );
            let (mut pages, mut filling) =
                (Pages::new(session, node.clone(), theirs, raw_values), Filling::new(gap, started));
            filling.page(
                samples(pages.before().await?)
                    .into_iter()
                    .filter(|sample| sample.time <= gap.start())
                    .take(1),
            );
            let mut stored = Ok(());
            while stored.is_ok() && !filling.is_done() {
                let Some(data) = pages.next().await? else { break };
                let page = samples(Some(data));
                pages.turn(page.len(), page.last().map(|last| last.time.plus_millis(correction)));
                stored = self.store_pieces(tag, filling.page(page)).await;
            }
            pages.release(pages.details()).await?;
            if stored.is_ok() {
                let resumed =
                    if let crate::history::InForce::Sample(live) = resumed { Some(live) } else { None };
                stored = self
                    .store_pieces(
                        tag,
                        filling.finish(|last| resumed.is_some_and(|live| is_same(last, &live, tag))),
                    )
                    .await;
            }
            if stored.is_err() {
                return Ok(stored);
            }
        }
        Ok(Ok(()))
    }

    async fn store_pieces(&self, tag: &Tag, pieces: Vec<Piece>) -> Result<(), crate::history::Error> {
        let count = pieces
            .iter()
            .flat_map(|(window, samples)| samples.iter().filter(|sample| window.contains(sample.time)))
            .count();
        let (history, tag) = (self.stores.history.clone(), tag.clone());
        blocking(move || {
            pieces.into_iter().try_for_each(|(window, samples)| history.backfill(&tag, window, samples))
        })
        .await?;
        self.intake.lock().counters.backfilled_values += count as u64;
        Ok(())
    }

    async fn backfill_alarms(&self, session: &Session, window: Window, started: Time) -> Result<(), Fault> {
        let notifier = session.read_one(ObjectId::Server, AttributeId::EventNotifier).await?;
        if value_as::<u8>(&notifier).is_none_or(|notifier| notifier & NOTIFIER_HISTORY_READ == 0) {
            return Ok(());
        }
        let (log, name) = (self.stores.alarms.clone(), self.name.clone());
        let correction = self.intake.lock().skew.correction();
        let list = |data: Option<ExtensionObject>| {
            data.and_then(|data| data.into_inner_as::<HistoryEvent>()?.events).unwrap_or_default()
        };
        for gap in
            blocking(move || log.gaps(&name, window)).await.unwrap_or_default().iter().map(|gap| gap.window)
        {
            let theirs = Window::new(gap.start().plus_millis(correction), gap.end().plus_millis(correction));
            let mut pages = Pages::new(session, ObjectId::Server.into(), theirs, events);
            // Only an older event shows that its history goes back to the start of the gap.
            let mut reach = (!list(pages.before().await?).is_empty()).then_some(gap.start());
            while let Some(data) = pages.next().await? {
                let page = list(Some(data));
                let count = page.len();
                let page: Vec<_> = page
                    .into_iter()
                    .filter_map(|event| alarms::Raw::from_fields(event.event_fields?, None, correction))
                    .collect();
                pages.turn(count, page.last().map(|last| last.time.plus_millis(correction)));
                reach = reach.or(page.first().map(|first| first.time));
                while !self.intake.lock().alarms.has_room_for(page.len()) {
                    sleep(super::TICK).await;
                }
                self.intake.lock().alarms.recover(page);
            }
            if let Some(reach) = reach.filter(|_| pages.ended) {
                self.intake.lock().alarms.recovered(Window::new(reach.max(started), gap.end()));
            }
        }
        Ok(())
    }
}

/// `raw` is as the server has it, and `live` as history gives it back, in engineering units.
fn is_same(raw: &Sample, live: &Sample, tag: &Tag) -> bool {
    let scaled = raw.value.as_ref().map(|value| tag.scale.map_or(value.clone(), |scale| scale.apply(value)));
    raw.quality() == live.quality() && scaled == live.value
}
