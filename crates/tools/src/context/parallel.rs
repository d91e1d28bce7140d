//! Reads many tags on several cores.

use std::sync::mpsc::sync_channel;

use tagbridge_analysis::HistoryQuery;
use tagbridge_model::Tag;

use super::{Context, MAX_THREADS};
use crate::ToolError;

/// A thread takes this many tags at a time. History stores that many together.
const BATCH: usize = 64;

impl Context<'_> {
    /// Calls `read` for each tag and its position, and passes the results to `take` in the order of the tags.
    ///
    /// Each thread has a query and a state of its own, and an equal share of the call's work budget. The states are
    /// returned for the caller to merge.
    pub fn read_in_parallel<'t, S: Send, T: Send>(
        &self,
        tags: &[&'t Tag],
        new_state: impl Fn() -> S + Sync,
        read: impl Fn(&mut S, &mut HistoryQuery, usize, &'t Tag) -> Result<T, ToolError> + Sync,
        mut take: impl FnMut(&'t Tag, T),
    ) -> Result<Vec<S>, ToolError> {
        let threads = tags.len().div_ceil(BATCH).clamp(1, *MAX_THREADS);
        // This is one thread's work. It stops early if `deliver` returns false.
        let work = |thread: usize, deliver: &mut dyn FnMut(Vec<T>) -> bool| {
            let (mut state, mut query) = (new_state(), self.query(tags));
            query.work = query.work.shared_by(threads);
            for (number, batch) in tags.chunks(BATCH).enumerate().skip(thread).step_by(threads) {
                let results =
                    (number * BATCH..).zip(batch).map(|(at, tag)| read(&mut state, &mut query, at, tag));
                if !deliver(results.collect::<Result<_, _>>()?) {
                    break;
                }
            }
            Ok(state)
        };
        let mut remaining = tags.iter();
        let mut take_batch = |results: Vec<T>| {
            results.into_iter().zip(&mut remaining).for_each(|(result, tag)| take(tag, result));
            true
        };
        if threads == 1 {
            return Ok(vec![work(0, &mut take_batch)?]);
        }
        std::thread::scope(|scope| {
            let spawn = |thread| {
                let ((sender, receiver), work) = (sync_channel(2), &work);
                (scope.spawn(move || work(thread, &mut |results| sender.send(results).is_ok())), receiver)
            };
            let (workers, receivers): (Vec<_>, Vec<_>) = (0..threads).map(spawn).unzip();
            // This ends after the last batch, or at the first that failed.
            receivers.iter().cycle().map_while(|receiver| receiver.recv().ok()).all(take_batch);
            drop(receivers);
            let finished = workers.into_iter().map(|worker| worker.join());
            finished.map(|state| state.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }
}
