//! The interface through which history streams a window of one tag to the arithmetic.

use super::{BlockSummary, HourSummary};
use crate::series::{Gap, Sample, Scale, Window, each_hold};

/// Receives one tag's window, in engineering units, as pieces in time order that cover it with no overlap and no hole.
pub trait Walker {
    /// Offers a block's summary in place of its samples. Return false, having changed nothing, to get the same time
    /// again in smaller pieces.
    fn block(&mut self, _block: &BlockSummary) -> bool {
        false
    }

    /// Whether to get a block through [`Walker::numbers`] where possible, if `block` has refused its summary.
    fn takes_numbers(&self) -> bool {
        false
    }

    /// Receives all samples of a block as two columns, which is quicker than `holds`. The first time is the block's
    /// start. The numbers are good, and were all of the type of `block.first`.
    fn numbers(&mut self, _block: &BlockSummary, _times: &[i64], _numbers: &[f64]) {}

    /// Whether this walker accepts hourly summaries where the samples have expired.
    fn takes_hours(&self) -> bool {
        false
    }

    /// Offers an hour whose samples have expired. Return false, having changed nothing, to get a gap in its place.
    fn hour(&mut self, _hour: &HourSummary) -> bool {
        false
    }

    /// The scale that the values from here on were stored with. Imported values have none.
    fn scale(&mut self, _scale: Option<Scale>) {}

    /// `sample`, of any quality, is in force for all of `during`, which is not empty. It is new if its
    /// time is the start of `during`; otherwise it is older and still holds.
    fn hold(&mut self, sample: &Sample, during: Window);

    /// Receives a run of samples that fills `window`. It is the same as calling `hold` for each.
    fn holds(&mut self, samples: &[Sample], window: Window) {
        each_hold(samples, window).for_each(|(sample, during)| self.hold(sample, during));
    }

    /// No sample is in force. One gap may arrive in several adjoining parts.
    fn gap(&mut self, gap: Gap);
}
