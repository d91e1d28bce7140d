//! The gaps in a result. Only the longest are listed, and a gap that several tags share is listed once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use tagbridge_core::series::{Gap, GapReason, Gaps, Time, Window};
use tagbridge_model::Tag;

use crate::output::full_name;
use crate::{Completeness, Context, GapOutput};

const MAX_GAPS: usize = 50;
const MAX_NAMED_TAGS: usize = 3;

/// Keeps the longest gaps, in the order given.
fn longest<T>(gaps: Vec<T>, window: impl Fn(&T) -> Window, completeness: &mut Completeness) -> Vec<T> {
    let mut ranked: Vec<_> = gaps.into_iter().enumerate().collect();
    ranked.sort_by_key(|(_, gap)| Reverse(window(gap).millis()));
    if ranked.len() >= Gaps::KEPT {
        // Shorter ones may already have been dropped, so their number is not known.
        completeness.leave_out("Many more gaps, none longer than those listed: ask for a shorter window.");
        ranked.truncate(MAX_GAPS);
    }
    completeness.cap(
        &mut ranked,
        MAX_GAPS,
        "gaps, none longer than those listed",
        "ask for a shorter window",
    );
    ranked.sort_by_key(|(place, _)| *place);
    ranked.into_iter().map(|(_, gap)| gap).collect()
}

pub fn gap_outputs(context: &Context, gaps: &[Gap], completeness: &mut Completeness) -> Vec<GapOutput> {
    longest(gaps.to_vec(), |gap| gap.window, completeness).iter().map(|gap| context.gap_output(gap)).collect()
}

#[derive(Serialize, JsonSchema)]
pub struct SharedGap {
    #[serde(flatten)]
    pub gap: GapOutput,
    pub tag_count: usize,
    /// The first few.
    pub tags: Vec<String>,
}

#[derive(Default)]
pub struct SharedGaps<'a>(BTreeMap<(Time, Time, GapReason), (usize, Vec<&'a Tag>)>);

impl<'a> SharedGaps<'a> {
    pub fn add(&mut self, tag: &'a Tag, gaps: &[Gap]) {
        for gap in gaps {
            let (count, tags) = self.0.entry((gap.window.start(), gap.window.end(), gap.reason)).or_default();
            *count += 1;
            if tags.len() < MAX_NAMED_TAGS {
                tags.push(tag);
            }
        }
        if self.0.len() > 4 * Gaps::KEPT {
            let mut all = Vec::from_iter(std::mem::take(&mut self.0));
            all.sort_by_key(|((start, end, _), _)| Reverse(end.millis_since(*start)));
            self.0 = all.into_iter().take(Gaps::KEPT).collect();
        }
    }

    pub fn into_output(self, context: &Context, completeness: &mut Completeness) -> Vec<SharedGap> {
        let gaps = self
            .0
            .into_iter()
            .map(|((start, end, reason), of)| (Gap { window: Window::new(start, end), reason }, of));
        let show = |(gap, (tag_count, tags)): (Gap, (usize, Vec<&Tag>))| SharedGap {
            gap: context.gap_output(&gap),
            tag_count,
            tags: tags.into_iter().map(full_name).collect(),
        };
        longest(gaps.collect(), |(gap, _)| gap.window, completeness).into_iter().map(show).collect()
    }
}
