//! The audit log: hash-chained lines of JSON in `data_dir/audit`, written to disk before each answer is sent.

mod allowance;
mod record;
mod search;
mod segment;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use allowance::Allowances;
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
pub use record::{Entry, Head, KnownHead, Outcome, Record, RecordFields};
pub use search::Filter;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tagbridge_core::clock::Clock;
use tagbridge_core::series::Time;
use tagbridge_model::config::Audit;
pub use verify::Verification;
use writer::Writer;

use super::{Busy, Caller, TraceId};

/// Calls that the rate or concurrency limits refuse are counted for this long, and then the count is written.
const COUNT_INTERVAL: Duration = Duration::from_secs(10);
/// If more callers than this are refused in one interval, further users of an agent are counted together.
const MAX_COUNTED: usize = 100;

#[derive(Clone, Debug, thiserror::Error)]
pub enum AuditError {
    #[error("the audit log cannot be written: {0}")]
    Unwritable(String),
    #[error(
        "{} has format version {found}, and this tagbridge reads up to {}. It was left untouched; \
         install the newer tagbridge that wrote it", path.display(), segment::VERSION
    )]
    Newer { path: PathBuf, found: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditHealth {
    pub head: Head,
    /// Disk space that is preallocated for future records.
    pub reserved_bytes: u64,
    /// Why calls are being refused.
    pub problem: Option<String>,
    pub warning: Option<String>,
    /// Calls refused for load since the start.
    pub refused_for_load: u64,
}

#[derive(Clone)]
pub struct AuditLog(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    clock: Clock,
    readers: Arc<RwLock<()>>,
    state: Mutex<State>,
    committed: Condvar,
}

struct State {
    settings: Audit,
    /// `None` while one caller is using it to commit the batch of all waiting callers.
    writer: Option<Writer>,
    batch: Vec<RecordFields>,
    result: Arc<OnceLock<Result<(), AuditError>>>,
    /// For each agent and user, the number of refused calls and the time of the first.
    refusals: BTreeMap<(String, Option<String>), (u64, Time)>,
    allowances: Allowances,
    health: AuditHealth,
    has_panicked: bool,
}

impl AuditLog {
    /// Opens even on a disk that cannot be written, so that health can say why calls are refused.
    pub fn open(data_dir: &Path, settings: &Audit, clock: Clock) -> Result<AuditLog, AuditError> {
        let (folder, readers) = (data_dir.join("audit"), Arc::new(RwLock::new(())));
        if let Some(path) = segment::list(&folder).ok().and_then(|mut files| files.pop())
            && let Some(found) = segment::version(&path).filter(|&found| found > segment::VERSION.into())
        {
            return Err(AuditError::Newer { path, found });
        }
        let head = Head::of_empty_log();
        let state = Mutex::new(State {
            settings: settings.clone(),
            writer: Some(Writer::new(folder.clone(), clock.clone(), readers.clone())),
            batch: Vec::new(),
            result: Arc::default(),
            refusals: BTreeMap::new(),
            allowances: Allowances::default(),
            has_panicked: false,
            health: AuditHealth {
                head,
                reserved_bytes: 0,
                problem: None,
                warning: None,
                refused_for_load: 0,
            },
        });
        let log = AuditLog(Arc::new(Shared { folder, clock, readers, state, committed: Condvar::new() }));
        let _ = log.commit([]);
        Ok(log)
    }

    pub fn reload(&self, settings: &Audit) {
        self.0.state.lock().settings = settings.clone();
    }

    /// Blocks until the record is on the disk. If it fails, the answer must not be sent.
    pub fn record(&self, record: Record<'_>) -> Result<(), AuditError> {
        let facts = RecordFields::from(record);
        let (owner, bytes) = (record.caller.owner(), facts.line_length());
        let mut state = self.0.state.lock();
        let share = bytes as f64 / state.settings.max_size as f64;
        state.allowances.charge(owner, share, record.outcome, Instant::now());
        drop(state);
        self.commit([facts])
    }

    /// Refuses a caller whose records would soon displace everyone else's.
    pub fn has_room_for(&self, caller: &Caller) -> Result<(), Busy> {
        match self.0.state.lock().allowances.wait_needed(&caller.owner(), Instant::now()) {
            Some(retry_after) if !caller.is_local() => Err(Busy::AuditShareUsed { retry_after }),
            _ => Ok(()),
        }
    }

    /// Records what a reload changed, or why it was refused.
    pub fn record_reload(&self, result: Result<Value, String>) -> Result<(), AuditError> {
        self.commit([match result {
            Ok(changes) => RecordFields::of_service("reload", Outcome::Ok, &changes),
            Err(problem) => {
                RecordFields::of_service("reload", Outcome::Error, &json!({ "problem": problem }))
            }
        }])
    }

    /// Records the assets that a type's `match` has added to the model.
    pub fn record_match(&self, added: &Value) -> Result<(), AuditError> {
        self.commit([RecordFields::of_service("match", Outcome::Ok, added)])
    }

    /// Counts a call that the rate or concurrency limits refused. Such calls share one record, so that they cannot fill
    /// the disk.
    pub fn count_refusal(&self, caller: &Caller) {
        let mut state = self.0.state.lock();
        if state.refusals.is_empty() {
            let log = Arc::downgrade(&self.0);
            // If the thread does not start, the count is still written at the next search or at closing.
            let _ = std::thread::Builder::new().name("audit-count".into()).spawn(move || {
                std::thread::sleep(COUNT_INTERVAL);
                log.upgrade().inspect(|shared| AuditLog(shared.clone()).write_counts());
            });
        }
        let mut key = (caller.agent.clone(), caller.user.clone());
        if state.refusals.len() >= MAX_COUNTED && !state.refusals.contains_key(&key) {
            key.1 = None;
        }
        state.refusals.entry(key).or_insert((0, self.0.clock.now())).0 += 1;
        state.health.refused_for_load += 1;
    }

    fn write_counts(&self) {
        let refusals = std::mem::take(&mut self.0.state.lock().refusals);
        let records = refusals.into_iter().map(|((agent, user), (count, since))| {
            RecordFields::from(Record {
                caller: &Caller::new(agent, user, Vec::new()),
                trace_id: TraceId::new(),
                tool: "rate_limited",
                arguments: &json!({ "count": count, "since": since.to_string() }),
                assets: &[],
                outcome: Outcome::Denied,
                bytes: 0,
            })
        });
        // No answer depends on these records, so a failure only has to show in health.
        let _ = self.commit(records.collect::<Vec<_>>());
    }

    /// Writes the counts of refused calls that are not yet in the log.
    pub fn close(&self) {
        self.write_counts();
    }

    /// Whether the writer has panicked since the start.
    pub fn has_failed(&self) -> bool {
        self.0.state.lock().has_panicked
    }

    pub fn health(&self) -> AuditHealth {
        let failing = self.0.state.lock().health.problem.is_some();
        if failing {
            let _ = self.commit([]);
        }
        self.0.state.lock().health.clone()
    }

    /// Visits the lines that match, oldest first, each a JSON object that reads as an [`Entry`].
    pub fn search(&self, filter: &Filter, visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.write_counts();
        search::search(&segment::list(&self.0.folder)?, filter, visit)
    }

    /// The entries that match, oldest first. Set [`Filter::last`] to bound them.
    pub fn entries(&self, filter: &Filter) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.search(filter, |line| {
            entries.extend(serde_json::from_slice(line).ok());
            Ok(())
        })?;
        Ok(entries)
    }

    pub fn verify(&self, known: Option<&KnownHead>) -> io::Result<Verification> {
        self.write_counts();
        let _reading = self.0.readers.read();
        let written = self.0.state.lock().health.head.clone();
        verify::verify(&segment::list(&self.0.folder)?, &written, known)
    }

    /// Group commit: the caller that finds the writer idle writes every waiting record, with one sync.
    fn commit(&self, records: impl IntoIterator<Item = RecordFields>) -> Result<(), AuditError> {
        let mut state = self.0.state.lock();
        state.batch.extend(records);
        let ours = state.result.clone();
        loop {
            if let Some(result) = ours.get() {
                return result.clone();
            }
            let Some(mut writer) = state.writer.take() else {
                self.0.committed.wait(&mut state);
                continue;
            };
            let (batch, result) = (std::mem::take(&mut state.batch), std::mem::take(&mut state.result));
            let settings = state.settings.clone();
            // After a panic the writer must still be put back, or every later call would wait for it for ever.
            let commit = || catch_unwind(AssertUnwindSafe(|| writer.commit(&batch, &settings)));
            let written = MutexGuard::unlocked(&mut state, commit);
            state.has_panicked |= written.is_err();
            let written = written.unwrap_or_else(|_| Err(io::Error::other("an internal error occurred")));
            let written = written.map_err(|error| AuditError::Unwritable(error.to_string()));
            // An empty batch succeeds even on a full disk, so it clears a problem only if the reserve is back.
            if written.is_err() || !batch.is_empty() || writer.reserved() >= settings.reserve / 2 {
                state.set_problem(written.as_ref().err(), &self.0.folder);
            }
            state.update_health(&writer);
            state.writer = Some(writer);
            let _ = result.set(written);
            self.0.committed.notify_all();
        }
    }
}

impl State {
    fn set_problem(&mut self, failure: Option<&AuditError>, folder: &Path) {
        let problem = failure.map(|error| format!("{error}. Calls are refused until it can be"));
        match (&self.health.problem, &problem) {
            (None, Some(problem)) => tracing::error!("{problem}: check the disk under {}", folder.display()),
            (Some(_), None) => tracing::info!("the audit log can be written again"),
            _ => {}
        }
        self.health.problem = problem;
    }

    fn update_health(&mut self, writer: &Writer) {
        let reserved = writer.reserved();
        let short = self.health.problem.is_none() && reserved < self.settings.reserve / 2;
        self.health.head = writer.head.clone();
        self.health.reserved_bytes = reserved;
        self.health.warning = short.then(|| {
            let left = bytesize::ByteSize(reserved);
            format!("the disk is full and {left} of the audit log's reserve is left; after that, calls are refused")
        });
    }
}
