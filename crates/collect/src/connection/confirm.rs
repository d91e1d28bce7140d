//! Checks regularly that new values still come from the same variable and are in the same unit. A plant whose values
//! do not change gets no request from here.

use std::time::Duration;

use tokio::time::Instant;

use super::metadata::NODES_AT_A_TIME;
use super::session_loop::{SessionEnd, SessionLoop};
use crate::state::ConfirmedProperty;

const MIN_PAUSE: Duration = Duration::from_secs(2);
/// The pause grows with the number of nodes that were checked, so that the server's load per second is bounded.
const PAUSE_PER_CHECKED_NODE: Duration = Duration::from_millis(30);
/// It also grows with the size of the model, because each round goes through all items.
const PAUSE_PER_ITEM: Duration = Duration::from_millis(1);
/// It is at least this many times as long as the round took.
const PAUSE_FACTOR: u32 = 20;
const QUICK_ROUND: Duration = Duration::from_secs(2);

/// When the next round of checks may start.
pub struct ConfirmationRounds {
    due: Instant,
    /// A ModelChangeEvent brings the round forward to this time.
    earliest: Instant,
    /// The last round was quick, so the server is known to answer these requests promptly.
    was_quick: bool,
    is_running: bool,
}

impl ConfirmationRounds {
    /// Everything is read at the start of a session, so that counts as a round.
    pub fn new(items: u32) -> ConfirmationRounds {
        ConfirmationRounds {
            was_quick: false,
            ..ConfirmationRounds::after_round(items, items, Duration::ZERO)
        }
    }

    fn after_round(items: u32, checked: u32, took: Duration) -> ConfirmationRounds {
        let (now, shortest) = (Instant::now(), MIN_PAUSE.max(took * PAUSE_FACTOR));
        let pause = shortest.max(PAUSE_PER_CHECKED_NODE * checked).max(PAUSE_PER_ITEM * items);
        let was_quick = checked > 0 && took < QUICK_ROUND;
        ConfirmationRounds { due: now + pause, earliest: now + shortest, was_quick, is_running: false }
    }

    /// Whether a request is pending that the server is known to answer promptly. Silence then means a dead link, and
    /// not a slow server.
    pub fn expects_prompt_answer(&self) -> bool {
        self.is_running && self.was_quick
    }
}

impl SessionLoop<'_> {
    pub async fn confirm_new_values(&mut self) -> Result<(), SessionEnd> {
        let (state, rounds, start) = (&mut self.task.state, &mut self.confirmation_rounds, Instant::now());
        if start < if state.alarms.model_changed { rounds.earliest } else { rounds.due } {
            return Ok(());
        }
        (state.alarms.model_changed, rounds.is_running) = (false, true);
        let variables = state.unconfirmed_items(ConfirmedProperty::Variable);
        self.locate(variables.iter().copied()).await?;
        let units = self.task.state.unconfirmed_items(ConfirmedProperty::Unit);
        for part in units.chunks(NODES_AT_A_TIME) {
            if self.jobs.metadata.is_ready() {
                self.update_metadata(part).await?;
            }
        }
        let (items, checked) = (self.task.state.handle_count(), variables.len().max(units.len()) as u32);
        let was_quick = self.confirmation_rounds.was_quick;
        self.confirmation_rounds = ConfirmationRounds::after_round(items, checked, start.elapsed());
        self.confirmation_rounds.was_quick |= was_quick && checked == 0;
        Ok(())
    }
}
