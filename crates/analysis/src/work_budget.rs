//! The limit on the work of one call.

/// The formulas of a call need more work than is allowed. The message says what to do.
#[derive(Debug)]
pub struct TooMuchWork(pub String);

impl std::fmt::Display for TooMuchWork {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TooMuchWork {}

/// Counts steps. A step is one sample read, or one operation on one value.
#[derive(Clone)]
pub struct WorkBudget {
    limit: u64,
    spent: u64,
    /// Each step counts this many times. It is the number of threads, because each has its own copy of the budget.
    weight: u64,
    /// How many more times the current evaluation will be done, for other assets or series.
    repeats: usize,
}

impl WorkBudget {
    pub const UNLIMITED: WorkBudget = WorkBudget::of(u64::MAX);
    /// For one tool call. A formula over two tags that change each second takes about 200 million steps a year.
    pub const ONE_CALL: WorkBudget = WorkBudget::of(2_000_000_000);

    pub const fn of(limit: u64) -> WorkBudget {
        WorkBudget { limit, spent: 0, weight: 1, repeats: 0 }
    }

    /// Returns the budget for each of `threads` threads that share what is left of this one.
    pub fn shared_by(&self, threads: usize) -> WorkBudget {
        WorkBudget { weight: self.weight * threads as u64, ..*self }
    }

    /// Counts what the threads have spent from their shares.
    pub(crate) fn add_shares(&mut self, shares: &[WorkBudget]) {
        self.spent =
            shares.iter().map(|share| share.spent / shares.len() as u64).sum::<u64>().max(self.spent);
    }

    /// Says how many more times the next evaluation will be done, so that too much work can be refused early.
    pub fn expect_repeats(&mut self, repeats: usize) {
        self.repeats = repeats;
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent
    }

    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), TooMuchWork> {
        self.spent += self.weight * steps as u64;
        if self.spent > self.limit { Err(self.refusal()) } else { Ok(()) }
    }

    /// Refuses early if the work so far shows that the whole would be far over the limit.
    ///
    /// The current evaluation began when `spent_before` was spent, and has done this share of its window.
    pub(crate) fn check_forecast(&self, spent_before: u64, share_done: f64) -> Result<(), TooMuchWork> {
        let each = (self.spent - spent_before) as f64 / share_done;
        let forecast = spent_before as f64 + each * (1 + self.repeats) as f64;
        let is_far_over = self.spent > self.limit / 20 && forecast > 2.0 * self.limit as f64;
        if is_far_over { Err(self.refusal()) } else { Ok(()) }
    }

    fn refusal(&self) -> TooMuchWork {
        TooMuchWork(format!(
            "The formulas need more than {} million steps, which is the most for one call. A step is one sample \
             read or one operation on it. Ask for a shorter window, fewer assets or simpler formulas.",
            self.limit / 1_000_000
        ))
    }
}
