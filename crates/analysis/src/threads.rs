//! Lets one long evaluation use several cores.

use crate::{HistoryQuery, WorkBudget};

/// For fewer steps than this, starting a thread costs more time than it saves.
const MIN_STEPS: u64 = 1_000_000;

pub(crate) struct Threads<'a> {
    pub count: usize,
    pub min_steps: u64,
    new_query: Box<dyn Fn() -> HistoryQuery<'a> + Sync + 'a>,
}

impl<'a> HistoryQuery<'a> {
    /// `new_query` makes a query for another thread, which sees the same history as this one.
    pub fn with_threads(
        self,
        count: usize,
        new_query: impl Fn() -> HistoryQuery<'a> + Sync + 'a,
    ) -> HistoryQuery<'a> {
        HistoryQuery {
            threads: Some(Threads { count, min_steps: MIN_STEPS, new_query: Box::new(new_query) }),
            ..self
        }
    }

    /// How many threads to use for work of about this many steps.
    pub(crate) fn threads_for(&self, steps: u64) -> usize {
        self.threads.as_ref().filter(|threads| steps >= threads.min_steps).map_or(1, |threads| threads.count)
    }

    /// Runs each job on a thread of its own, and returns the results in order. The jobs share the work budget.
    pub(crate) fn in_threads<J: Sync, T: Send>(
        &mut self,
        jobs: &[J],
        run: impl Fn(&mut HistoryQuery, &J) -> anyhow::Result<T> + Sync,
    ) -> anyhow::Result<Vec<T>> {
        let Some(Threads { new_query, .. }) = &self.threads else {
            return jobs.iter().map(|job| run(self, job)).collect();
        };
        let share = self.work.shared_by(jobs.len());
        let run = |job| {
            let mut query = HistoryQuery { work: share.clone(), ..new_query() };
            (run(&mut query, job), query.work)
        };
        let (results, shares): (Vec<_>, Vec<WorkBudget>) = std::thread::scope(|scope| {
            let threads = Vec::from_iter(jobs.iter().map(|job| scope.spawn(move || run(job))));
            let finished = threads.into_iter().map(|thread| thread.join());
            finished.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).unzip()
        });
        self.work.add_shares(&shares);
        results.into_iter().collect()
    }
}
