//! The two threads of a live store. Upkeep has its own, so that no long job delays a commit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Error;
use super::store::Store;

const COMMIT_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// When the service stops, a journal larger than this is left for the next start to seal, so that stopping is quick.
const MAX_SEAL_BYTES: u64 = 16 << 20;

/// Dropping the sender stops the thread.
type Thread = (Sender<()>, JoinHandle<()>);

pub struct Workers {
    store: Arc<Store>,
    /// This is `None` once the threads have been stopped.
    threads: Mutex<Option<Vec<Thread>>>,
}

/// Starts a thread that runs `job` repeatedly. The job returns how long after its start it is next due.
fn repeat(
    store: &Arc<Store>,
    name: &str,
    mut job: impl FnMut(&Arc<Store>) -> Duration + Send + 'static,
) -> Result<Thread, Error> {
    let ((stop, stopped), shared) = (channel(), store.clone());
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
        loop {
            let started = Instant::now();
            let rest = job(&shared).saturating_sub(started.elapsed());
            if stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    });
    Ok((stop, thread.map_err(store.folder.disk_error(""))?))
}

impl Workers {
    pub fn start(store: &Arc<Store>) -> Result<Workers, Error> {
        let mut threads = Vec::new();
        if store.is_live {
            // One commit comes first, so that health reports a full or read-only disk from the start.
            store.commit();
            threads.push(repeat(store, "history-commit", |store| {
                store.commit();
                COMMIT_EVERY
            })?);
            let mut failing = false;
            threads.push(repeat(store, "history-upkeep", move |store| match store.do_upkeep() {
                Ok(more) => {
                    failing = false;
                    if more { Duration::ZERO } else { COMMIT_EVERY }
                }
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) && !matches!(error, Error::Stopping) {
                        tracing::warn!("history: cannot seal or remove files for now: {error}");
                    }
                    RETRY_AFTER
                }
            })?);
        }
        Ok(Workers { store: store.clone(), threads: Mutex::new(Some(threads)) })
    }

    /// Whether a thread has ended before it was told to, which only a panic causes.
    pub fn has_failed(&self) -> bool {
        let threads = self.threads.try_lock();
        threads.is_some_and(|threads| threads.iter().flatten().any(|(_, thread)| thread.is_finished()))
    }

    pub fn stop(&self) {
        let mut threads = self.threads.lock();
        let Some(threads) = threads.take() else { return };
        self.store.stopping.store(true, Ordering::Relaxed);
        for (stop, thread) in threads {
            drop(stop);
            thread.join().ok();
        }
        if let Err(error) = self.store.close() {
            tracing::warn!("history: some upkeep is left for the next start: {error}");
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Store {
    pub fn close(&self) -> Result<(), Error> {
        if self.is_live {
            self.release_reserve();
            self.stop_recording();
        }
        // An import that was under way has given up by the time that this lock is free.
        drop(self.segment_lock.lock());
        self.stopping.store(false, Ordering::Relaxed);
        let result = if self.is_live {
            self.store_backfill().and_then(|()| self.seal_journals(MAX_SEAL_BYTES)).and(self.save_progress())
        } else {
            self.salvage()
        };
        self.stopping.store(true, Ordering::Relaxed);
        result
    }
}

#[cfg(test)]
mod tests {
    use tagbridge_core::clock::Clock;
    use tagbridge_model::Model;

    use super::*;
    use crate::History;

    #[test]
    fn a_thread_that_panics_is_noticed() {
        let (folder, model) = (tempfile::tempdir().unwrap(), Model::from_toml("timezone = 'UTC'").unwrap());
        let history =
            History::open(folder.path(), &Default::default(), Clock::system(), &model, true).unwrap();
        assert!(!history.has_failed());
        let thread = repeat(&history.store, "test", |_| panic!("a fault in upkeep")).unwrap();
        history.workers.threads.lock().as_mut().unwrap().push(thread);
        let started = Instant::now();
        while !history.has_failed() {
            assert!(started.elapsed() < Duration::from_secs(60), "the panic went unnoticed");
            std::thread::yield_now();
        }
    }
}
