//! Decides which of the archive's rows a batch replaces. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use bytes::Bytes;
use tagbridge_archive::TagName;
use tagbridge_archive::gaps::{self, GapsByTag};
use tagbridge_archive::protocol::HistoryBatch;
use tagbridge_archive::samples::{self, SampleWriter, Samples};
use tagbridge_core::series::{Gap, GapReason, Gaps, Time, Window};
use tagbridge_model::id_key;

const DAY: i64 = 86_400_000;

/// A tag's name with its asset id in lower case, since ids that differ only in case name the same asset.
type NameKey = (String, String);

fn key_of((asset_id, tag): &TagName) -> NameKey {
    (id_key(asset_id), tag.to_string())
}

/// One batch of history, and what is needed to put its rows in place of the archive's rows for the same tags and time.
pub(super) struct Replacement {
    pub samples: Samples,
    gaps: GapsByTag,
    lost: Vec<Window>,
    /// Maps each current or former tag name to the tag's current name.
    owners: BTreeMap<NameKey, TagName>,
    /// For each tag, the windows in which the batch's rows replace the archive's.
    replaced: BTreeMap<TagName, Vec<Window>>,
}

impl Replacement {
    pub fn of(batch: HistoryBatch) -> Result<Replacement> {
        let (window, samples, gaps) =
            (batch.window, samples::decode(batch.samples.into())?, gaps::decode(batch.gaps.into())?);
        let replaced: BTreeMap<_, _> =
            batch.tags.iter().filter_map(|names| Some((names.first()?.clone(), vec![window]))).collect();
        let all_names =
            batch.tags.iter().flat_map(|names| names.iter().map(|name| (key_of(name), names[0].clone())));
        let mut owners: BTreeMap<_, _> = all_names.collect();
        // A former name that is in use again belongs to the tag that has it now.
        owners.extend(replaced.keys().map(|name| (key_of(name), name.clone())));
        // A row outside the batch's tags and window would never be replaced, and so could be doubled.
        let is_within = samples.keys().chain(gaps.keys()).all(|name| replaced.contains_key(name))
            && samples.values().flatten().all(|sample| window.contains(sample.time))
            && gaps.values().flatten().all(|gap| gap.window.overlap(window) == Some(gap.window))
            && window.start().millis().div_euclid(DAY) == (window.end().millis() - 1).div_euclid(DAY);
        ensure!(is_within, "the site sent rows outside its batch's tags or day");
        Ok(Replacement { samples, gaps, lost: batch.lost, owners, replaced })
    }

    /// Keeps the archive's rows for time that the site has since lost, for example to a damaged file. Time after a tag's
    /// last archived sample stays a gap, because it may never have been sent. Call it with each row group before
    /// removing anything.
    pub fn keep_rows_lost_at_site(&mut self, archived: &Samples) {
        for (name, samples) in archived {
            let Some(owner) = self.owners.get(&key_of(name)) else { continue };
            let last = samples.iter().map(|sample| sample.time).max();
            let (Some(last), Some(gaps), Some(windows)) =
                (last, self.gaps.get_mut(owner), self.replaced.get_mut(owner))
            else {
                continue;
            };
            gaps.retain_mut(|gap| {
                let covered = gap.window.overlap(Window::new(Time::MIN, last.plus_millis(1)));
                let Some(kept) = covered.filter(|_| is_loss_at_site(gap, &self.lost)) else { return true };
                *windows = windows.iter().flat_map(|window| without(*window, kept)).collect();
                gap.window = Window::new(kept.end(), gap.window.end());
                !gap.window.is_empty()
            });
        }
    }

    pub fn has_loss_at_site(&self) -> bool {
        self.gaps.values().flatten().any(|gap| is_loss_at_site(gap, &self.lost))
    }

    /// The windows in which the archive's rows under this name are replaced.
    fn replaced_windows(&self, name: &TagName) -> &[Window] {
        self.owners.get(&key_of(name)).and_then(|owner| self.replaced.get(owner)).map_or(&[], Vec::as_slice)
    }

    /// Returns `file` without the rows that are replaced and, if `adds`, with the batch's rows. Returns `None` if that is
    /// no change. It holds one row group in memory at a time.
    pub fn rewrite(&mut self, file: Option<Bytes>, adds: bool) -> Result<Option<Vec<u8>>> {
        let (mut output, mut last_group, mut is_changed) =
            (SampleWriter::new(Vec::new(), false), Samples::new(), adds);
        for group in file.map(samples::row_groups).transpose()?.into_iter().flatten() {
            output.push_all(&std::mem::replace(&mut last_group, group?))?;
            is_changed |= self.remove_from(&mut last_group);
        }
        // Sorting the new rows in among the last ones keeps a slow tag's samples together, which compresses better.
        if adds {
            self.add_to(&mut last_group);
        }
        output.push_all(&last_group)?;
        is_changed.then(|| output.finish()).transpose()
    }

    /// Removes the samples that the batch replaces, and returns whether there were any.
    fn remove_from(&self, archived: &mut Samples) -> bool {
        let mut removed = false;
        for (name, samples) in archived.iter_mut() {
            let (before, windows) = (samples.len(), self.replaced_windows(name));
            samples.retain(|sample| !windows.iter().any(|window| window.contains(sample.time)));
            removed |= samples.len() < before;
        }
        removed
    }

    fn add_to(&mut self, archived: &mut Samples) {
        for (name, added) in std::mem::take(&mut self.samples) {
            let samples = archived.entry(name).or_default();
            samples.extend(added);
            samples.sort_by_key(|sample| sample.time);
        }
    }

    /// Returns the day's gaps, with the batch's gaps in place of the old ones. Adjacent gaps with the same reason are
    /// joined.
    pub fn merged_gaps(&self, archived: &GapsByTag) -> GapsByTag {
        let mut merged = GapsByTag::new();
        for name in archived.keys().chain(self.gaps.keys()).collect::<BTreeSet<_>>() {
            let mut gaps = archived.get(name).cloned().unwrap_or_default();
            for cut in self.replaced_windows(name) {
                gaps = gaps
                    .iter()
                    .flat_map(|gap| without(gap.window, *cut).map(|window| Gap { window, ..*gap }))
                    .collect();
            }
            gaps.extend(self.gaps.get(name).into_iter().flatten());
            gaps.sort_by_key(|gap| gap.window.start());
            let mut joined = Gaps::default();
            gaps.into_iter().for_each(|gap| joined.push(gap));
            merged.extend((!joined.is_empty()).then(|| (name.clone(), joined.to_vec())));
        }
        merged
    }
}

fn is_loss_at_site(gap: &Gap, lost: &[Window]) -> bool {
    matches!(gap.reason, GapReason::Expired | GapReason::Damaged | GapReason::UnitChanged)
        || lost.iter().any(|window| window.overlap(gap.window).is_some())
}

/// The parts of `window` before and after `cut`.
fn without(window: Window, cut: Window) -> impl Iterator<Item = Window> {
    [Window::new(Time::MIN, cut.start()), Window::new(cut.end(), Time::MAX)]
        .into_iter()
        .filter_map(move |side| window.overlap(side))
}

#[cfg(test)]
mod tests {
    use tagbridge_core::series::{Sample, Value};

    use super::*;

    fn name(tag: &str) -> TagName {
        ("P".into(), tag.into())
    }

    fn window(start: i64, end: i64) -> Window {
        Window::new(Time::from_millis(start), Time::from_millis(end))
    }

    fn at(tag: &str, times: &[i64]) -> (TagName, Vec<Sample>) {
        (name(tag), times.iter().map(|time| Sample::good(Time::from_millis(*time), Value::Int(1))).collect())
    }

    /// A batch of the tag `new`, which was called `old`, from 10 to 50.
    fn batch(times: &[i64], gaps: &[(i64, i64, GapReason)]) -> Result<Replacement> {
        let gaps =
            gaps.iter().map(|&(start, end, reason)| Gap { window: window(start, end), reason }).collect();
        let (samples, gaps) =
            (samples::encode(&[at("new", times)].into())?, gaps::encode(&[(name("new"), gaps)].into())?);
        Replacement::of(HistoryBatch {
            group: 0,
            window: window(10, 50),
            tags: vec![vec![name("new"), name("old")]],
            lost: Vec::new(),
            samples,
            gaps,
        })
    }

    #[test]
    fn a_batch_replaces_its_tags_rows_under_any_name_but_not_those_that_the_site_has_lost() {
        let mut archived: Samples = [at("old", &[5, 15, 25]), at("other", &[15, 55])].into();
        let mut batch =
            batch(&[10, 40], &[(20, 30, GapReason::Damaged), (30, 40, GapReason::Expired)]).unwrap();
        batch.keep_rows_lost_at_site(&archived);
        let file = batch.rewrite(Some(samples::encode(&archived).unwrap().into()), true).unwrap();
        archived = samples::decode(file.unwrap().into()).unwrap();
        assert_eq!(archived, [at("new", &[10, 40]), at("old", &[5, 25]), at("other", &[15, 55])].into());
        let earlier =
            [(name("new"), vec![Gap { window: window(0, 18), reason: GapReason::LinkLost }])].into();
        let windows: Vec<_> =
            batch.merged_gaps(&earlier)[&name("new")].iter().map(|gap| gap.window).collect();
        assert_eq!(windows, [window(0, 10), window(26, 30), window(30, 40)]);
    }

    #[test]
    fn a_value_that_the_archive_shows_to_have_held_through_lost_time_gets_no_gap() {
        let mut batch = batch(&[], &[(10, 50, GapReason::Damaged)]).unwrap();
        batch.keep_rows_lost_at_site(&[at("new", &[5, 55])].into());
        assert!(batch.merged_gaps(&GapsByTag::new()).is_empty());
    }

    #[test]
    fn rows_under_another_spelling_of_the_asset_id_are_replaced() {
        let archived: Samples = [(("p".into(), "new".into()), at("new", &[15]).1)].into();
        let file = batch(&[15], &[]).unwrap().rewrite(Some(samples::encode(&archived).unwrap().into()), true);
        assert_eq!(samples::decode(file.unwrap().unwrap().into()).unwrap(), [at("new", &[15])].into());
    }

    #[test]
    fn a_row_outside_the_batch_is_refused() {
        assert!(batch(&[50], &[]).is_err() && batch(&[], &[(5, 20, GapReason::Stale)]).is_err());
    }
}
