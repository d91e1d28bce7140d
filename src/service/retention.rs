//! Warns of what a lowered limit will delete, while the limit can still be raised again.

use tagbridge_core::clock::{Clock, Retained};

use super::Appliance;

/// Starts the waiting time of each limit that a start or a reload has lowered, and logs what it will delete.
pub(super) fn apply_limits(appliance: &Appliance) -> anyhow::Result<()> {
    let (config, clock, history) = (appliance.config(), appliance.clock(), appliance.history()?);
    // A store asks only when it next deletes, which for drafts or the audit log may be days away.
    clock.expired_before(Retained::Audit, config.audit.keep);
    clock.size_in_force(Retained::Audit, config.audit.max_size);
    if let Some(events) = &config.events {
        clock.expired_before(Retained::Events, events.keep);
        clock.size_in_force(Retained::Events, events.max_events.into());
    }
    clock.expired_before(Retained::Drafts, config.drafts.unwrap_or_default().keep);
    history.set_limits(&config.history);
    for notice in history.lowered_limits().into_iter().chain(lowered_outside_history(clock)) {
        tracing::warn!("{notice}");
    }
    Ok(())
}

/// DiscoveryStatus for all stores but history, which writes its own because it can say which files are affected.
pub(super) fn lowered_outside_history(clock: &Clock) -> Vec<String> {
    let lowered = clock
        .lowered_limits()
        .into_iter()
        .filter(|it| !matches!(it.store, Retained::History | Retained::Summaries));
    lowered.map(|lowered| lowered.to_string()).collect()
}
