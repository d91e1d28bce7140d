//! Receives signals, and sends systemd its readiness and watchdog notifications.

use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Interval, MissedTickBehavior};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignalRequest {
    Reload,
    Stop,
}

pub struct Supervisor {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
    watchdog: Option<Interval>,
}

impl Supervisor {
    /// Create this before any slow start-up work, so that an early signal is queued and does not kill the process.
    pub fn new() -> std::io::Result<Supervisor> {
        // With a handler, a file-size limit fails the write as a full disk would.
        drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
        let watchdog = sd_notify::watchdog_enabled().map(|deadline| {
            let mut ticks = tokio::time::interval((deadline / 4).max(Duration::from_millis(10)));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        Ok(Supervisor {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
            watchdog,
        })
    }

    /// Tells systemd that the service is ready, and waits for a signal. Watchdog notifications are sent only while
    /// `progressing` returns true.
    pub async fn next(&mut self, mut progressing: impl FnMut() -> bool) -> SignalRequest {
        notify(&[NotifyState::Ready]);
        let request = loop {
            let tick = futures::future::OptionFuture::from(self.watchdog.as_mut().map(Interval::tick));
            tokio::select! {
                _ = self.terminate.recv() => break SignalRequest::Stop,
                _ = self.interrupt.recv() => break SignalRequest::Stop,
                _ = self.hang_up.recv() => break SignalRequest::Reload,
                Some(_) = tick => if progressing() { notify(&[NotifyState::Watchdog]) },
            }
        };
        match (request, NotifyState::monotonic_usec_now()) {
            (SignalRequest::Reload, Ok(now)) => notify(&[NotifyState::Reloading, now]),
            (SignalRequest::Reload, Err(_)) => notify(&[NotifyState::Reloading]),
            (SignalRequest::Stop, _) => notify(&[NotifyState::Stopping]),
        }
        request
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(cause) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {cause}");
    }
}
