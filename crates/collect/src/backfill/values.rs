//! Fills one tag's gaps from its node's history on the server.

use opcua::types::{DataValue, HistoryData, NodeId};
use tagbridge_core::series::{BlockSummary, Gap, GapReason, Gaps, Sample, Time, Walker, Window};
use tagbridge_history::{History, InForce};
use tagbridge_model::Tag;
use tagbridge_opcua::blocking;
use tagbridge_opcua::session::Session;
use tagbridge_opcua::structure::Layout;

use super::filler::{FilledPart, GapFiller};
use super::pages::{BackfillError, HistoryPages};
use crate::state::Update;
use crate::value::select;

/// How far past a gap's end to read. A value there proves that the server's history covers the whole gap.
const READ_PAST_END_MILLIS: i64 = 60_000;
/// The skew is measured anew in each session, so a sample that we have may now seem this much later.
const JITTER_MILLIS: i64 = 100;

pub struct TagHistory<'a> {
    pub session: &'a Session,
    pub history: &'a History,
    pub tag: &'a Tag,
    pub node: &'a NodeId,
    pub layout: Option<&'a Layout>,
    /// The milliseconds to subtract from the server's timestamps.
    pub correction: i64,
    /// When the server started, by our clock.
    pub started: Time,
}

/// A gap, with what we have on either side of it.
pub struct FillableGap {
    pub window: Window,
    before: InForce,
    after: InForce,
}

/// Collects the gaps that the server may have data for.
#[derive(Default)]
struct GapCollector(Gaps);

impl Walker for GapCollector {
    fn hold(&mut self, _: &Sample, _: Window) {}

    fn block(&mut self, _: &BlockSummary) -> bool {
        true
    }

    fn gap(&mut self, gap: Gap) {
        if matches!(gap.reason, GapReason::LinkLost | GapReason::ApplianceDown | GapReason::Overflow) {
            // All get one reason, so that adjacent gaps merge and are asked for together.
            self.0.push(Gap { reason: GapReason::LinkLost, ..gap });
        }
    }
}

/// Each tag's gaps in `window`. One reader serves them all, since neighbours share their blocks on disk. It
/// waits for the disk.
pub fn fillable_gaps<'a>(
    history: &History,
    tags: impl Iterator<Item = &'a Tag>,
    window: Window,
) -> Result<Vec<Vec<FillableGap>>, tagbridge_history::Error> {
    let mut reader = history.reader();
    let of_tag = |tag| {
        let mut collector = GapCollector::default();
        reader.walk(tag, window, &mut collector)?;
        let gap = |&Gap { window, .. }: &Gap| {
            let before = reader.at(tag, window.start().plus_millis(-1))?;
            Ok(FillableGap { window, before, after: reader.at(tag, window.end())? })
        };
        let gaps: Result<Vec<_>, tagbridge_history::Error> = collector.0.iter().map(gap).collect();
        // If the unit has changed since a gap began, the server's history does not say which unit its values are in.
        let has_same_unit =
            |gap: &FillableGap| !matches!(gap.before, InForce::Gap { reason: GapReason::UnitChanged, .. });
        Ok(gaps?.into_iter().filter(has_same_unit).collect())
    };
    tags.map(of_tag).collect()
}

impl TagHistory<'_> {
    /// Adds the number of values that it finds to `added`, even if it fails later.
    pub async fn fill(&self, gap: &FillableGap, added: &mut u64) -> Result<(), BackfillError> {
        let (start, end) = (gap.window.start(), gap.window.end());
        let theirs = Window::new(
            start.plus_millis(self.correction),
            end.plus_millis(self.correction + READ_PAST_END_MILLIS),
        );
        let mut pages = HistoryPages::<HistoryData>::new(self.session, self.node.clone(), theirs);
        let mut filler = GapFiller::new(gap.window, self.started);
        // The value at the start of the gap continues our last sample, and is not a new one.
        let with_our_time = |sample: Sample| match self.matching(&sample, &gap.before) {
            Some(ours) if sample.time.millis_since(start) < JITTER_MILLIS => {
                Sample { time: ours.time, ..sample }
            }
            _ => sample,
        };
        let earlier = self.samples(pages.entry_before().await?).find(|sample| sample.time <= start);
        // If it is older than our own last sample, the server's history has missed a change and cannot be relied on.
        let is_latest =
            |sample: &Sample| !matches!(&gap.before, InForce::Sample(ours) if sample.time < ours.time);
        filler.add_page(earlier.map(with_our_time).filter(is_latest));
        let mut outcome = Ok(());
        while !filler.is_done() {
            match pages.next().await {
                Ok(Some(page)) => {
                    *added += self.store(filler.add_page(self.samples(page).map(with_our_time))).await?
                }
                ended => {
                    outcome = ended.map(drop);
                    break;
                }
            }
        }
        // The last value holds to the end of the gap only if the history was read to a clean end.
        let lasts_to_the_end = |last: &Sample| outcome.is_ok() && self.matching(last, &gap.after).is_some();
        *added += self.store(filler.finish(lasts_to_the_end)).await?;
        outcome?;
        pages.release().await
    }

    fn samples(&self, values: impl IntoIterator<Item = DataValue>) -> impl Iterator<Item = Sample> {
        values.into_iter().map(Update::from).filter_map(|update| {
            let (value, status, _) = select(&update.value, update.status, self.tag, self.layout);
            Some(Sample { time: update.source?.plus_millis(-self.correction), value, status })
        })
    }

    /// Returns our stored sample if it equals the server's. Ours is in engineering units.
    fn matching<'a>(&self, raw: &Sample, ours: &'a InForce) -> Option<&'a Sample> {
        let InForce::Sample(ours) = ours else { return None };
        let scaled =
            raw.value.as_ref().map(|value| self.tag.scale.map_or(value.clone(), |scale| scale.apply(value)));
        (raw.quality() == ours.quality() && scaled == ours.value).then_some(ours)
    }

    async fn store(&self, parts: Vec<FilledPart>) -> Result<u64, tagbridge_history::Error> {
        if parts.is_empty() {
            return Ok(0);
        }
        let new = |(window, samples): &FilledPart| {
            samples.iter().filter(|sample| window.contains(sample.time)).count() as u64
        };
        let (count, history, tag) = (parts.iter().map(new).sum(), self.history.clone(), self.tag.clone());
        let store = move |(window, samples)| history.backfill(&tag, window, samples);
        blocking(move || parts.into_iter().try_for_each(store)).await.map(|()| count)
    }
}
