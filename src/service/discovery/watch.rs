//! One task for each server, which decides when to search and when to survey.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tagbridge_collect::Collector;
use tagbridge_core::health::Problem;
use tagbridge_model::config::Config;
use tagbridge_model::{BrowsePath, MatchRule, Model};
use tagbridge_opcua::state_files::ServerFiles;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::search::matching_objects;
use super::survey::Survey;

const SEARCH_EVERY: Duration = Duration::from_secs(30);
const SURVEY_EVERY: Duration = Duration::from_secs(3600);
/// `status` gets a new survey only if the last is at least this old.
const MIN_SURVEY_AGE: Duration = Duration::from_secs(30);
/// The next search or survey waits at least this many times as long as the last one took, which limits the load on a
/// slow server.
const SEARCH_PAUSE_FACTOR: u32 = 10;
const SURVEY_PAUSE_FACTOR: u32 = 100;
/// How long `status` waits for a new survey. A slower one shows in the next `status`.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// How often a task checks whether anything is due. The check sends nothing to the server.
const TICK: Duration = Duration::from_secs(1);

/// Objects of one server that match, and that the model lacks.
pub struct NewObjects {
    pub server: String,
    pub paths: Vec<BrowsePath>,
}

#[derive(Default)]
struct ServerState {
    baseline: Survey,
    latest: Option<Survey>,
    /// When `status` may have the next survey. `None` while the server is not connected.
    stale_at: Option<Instant>,
    is_survey_wanted: bool,
    /// Why `match` finds nothing, or why what it found was not added.
    search_problem: Option<String>,
    add_problem: Option<String>,
}

/// What the tasks have seen, for `status`.
#[derive(Default)]
pub struct DiscoveryStatus {
    servers: Mutex<BTreeMap<String, ServerState>>,
    survey_wanted: Notify,
}

impl DiscoveryStatus {
    fn update<T>(&self, server: &str, change: impl FnOnce(&mut ServerState) -> T) -> T {
        change(self.servers.lock().entry(server.to_owned()).or_default())
    }

    /// Requests a new survey of each server whose last one is stale, and blocks briefly for the results.
    pub fn refresh(&self) {
        let started = Instant::now();
        for state in self.servers.lock().values_mut() {
            state.is_survey_wanted = state.stale_at.is_some_and(|stale_at| stale_at <= started);
        }
        self.survey_wanted.notify_waiters();
        while started.elapsed() < MAX_WAIT && self.servers.lock().values().any(|state| state.is_survey_wanted)
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn warnings(&self, model: &Model) -> Vec<String> {
        let mut warnings = Vec::new();
        for (server, state) in self.servers.lock().iter() {
            let problems = state.search_problem.iter().chain(&state.add_problem);
            warnings.extend(problems.map(|problem| format!("server {server}: {problem}")));
            let changes =
                state.latest.iter().flat_map(|latest| latest.changes_since(&state.baseline, model, server));
            warnings.extend(changes);
        }
        warnings
    }

    /// Sets or clears the reason why a server's new objects are not in the model. Returns whether the reason has
    /// changed.
    pub fn set_add_problem(&self, server: &str, problem: Option<String>) -> bool {
        self.update(server, |state| std::mem::replace(&mut state.add_problem, problem.clone()) != problem)
    }
}

/// Runs one task for each server. Dropping it ends the tasks.
pub struct Discovery {
    model: watch::Sender<Arc<Model>>,
    found: tokio::sync::Mutex<mpsc::Receiver<NewObjects>>,
    _tasks: JoinSet<()>,
}

impl Discovery {
    /// After a reload, the changes that earlier tasks have seen become part of the baseline.
    pub fn start(
        config: &Config,
        model: Arc<Model>,
        collector: &Collector,
        discovery_status: &Arc<DiscoveryStatus>,
    ) -> Discovery {
        let mut earlier = std::mem::take(&mut *discovery_status.servers.lock());
        let (model, (sender, found), mut tasks) =
            (watch::Sender::new(model), mpsc::channel(1), JoinSet::new());
        let config = Arc::new(config.clone());
        for server in config.servers.keys() {
            let task = ServerWatcher {
                server: server.clone(),
                files: ServerFiles::new(&config.data_dir, server),
                config: config.clone(),
                model: model.subscribe(),
                collector: collector.clone(),
                discovery_status: discovery_status.clone(),
                found: sender.clone(),
            };
            tasks.spawn(task.run(earlier.remove(server).and_then(|state| state.latest)));
        }
        Discovery { model, found: found.into(), _tasks: tasks }
    }

    pub fn set_model(&self, model: Arc<Model>) {
        self.model.send_replace(model);
    }

    /// `None` if there is no server.
    pub async fn next(&self) -> Option<NewObjects> {
        self.found.lock().await.recv().await
    }
}

struct ServerWatcher {
    server: String,
    files: ServerFiles,
    config: Arc<Config>,
    model: watch::Receiver<Arc<Model>>,
    collector: Collector,
    discovery_status: Arc<DiscoveryStatus>,
    found: mpsc::Sender<NewObjects>,
}

impl ServerWatcher {
    async fn run(self, accepted: Option<Survey>) {
        let mut next_survey = Instant::now();
        if let Some(accepted) = &accepted {
            self.files.try_save(accepted).await;
            next_survey += SURVEY_EVERY;
        }
        let baseline = accepted.unwrap_or_else(|| tokio::task::block_in_place(|| self.files.load()));
        self.discovery_status.update(&self.server, |state| state.baseline = baseline);
        let (mut next_search, mut stale_at) = (Instant::now(), Instant::now());
        loop {
            let is_connected = self.collector.is_connected(&self.server);
            if is_connected && next_search <= Instant::now() {
                let started = Instant::now();
                self.search().await;
                next_search = started + SEARCH_EVERY.max(started.elapsed() * SEARCH_PAUSE_FACTOR);
            }
            let is_wanted = self.discovery_status.update(&self.server, |state| state.is_survey_wanted);
            if is_connected && (is_wanted || next_survey <= Instant::now()) {
                let started = Instant::now();
                let is_done = self
                    .survey()
                    .await
                    .inspect_err(|problem| tracing::debug!("no survey: {problem}"))
                    .is_ok();
                let pause = MIN_SURVEY_AGE.max(started.elapsed() * SURVEY_PAUSE_FACTOR);
                stale_at = started + pause;
                next_survey = started + if is_done { SURVEY_EVERY.max(pause) } else { pause };
            }
            self.discovery_status.update(&self.server, |state| {
                state.stale_at = is_connected.then_some(stale_at);
                state.is_survey_wanted &= !is_wanted;
            });
            let _ = tokio::time::timeout(TICK, self.discovery_status.survey_wanted.notified()).await;
        }
    }

    async fn search(&self) {
        let model = self.model.borrow().clone();
        let rules: Vec<&MatchRule> =
            model.match_rules().iter().filter(|rule| *rule.server == self.server).collect();
        if rules.is_empty() {
            return;
        }
        let outcome = async {
            matching_objects(&self.collector.explorer(&self.config, &self.server).await?, &rules).await
        };
        let (mut paths, problem) = match outcome.await {
            Ok(paths) => {
                let unmatched =
                    rules.iter().find(|rule| !paths.iter().any(|path| rule.matches(&path.names())));
                let problem = unmatched.map(|MatchRule { pattern, type_name, .. }| {
                    format!("no object matches \"{pattern}\" of type {type_name}. Compare it with `tagbridge browse`")
                });
                (paths, problem)
            }
            Err(problem) => (Vec::new(), Some(format!("the search for `match` failed: {problem}"))),
        };
        self.discovery_status.update(&self.server, |state| state.search_problem = problem);
        paths.retain(|path| model.lacks_object(&self.server, path));
        if !paths.is_empty() {
            // This fails only while the service stops or reloads, and the next search finds them again.
            let _ = self.found.send(NewObjects { server: self.server.clone(), paths }).await;
        }
    }

    async fn survey(&self) -> Result<(), Problem> {
        let survey = Survey::take(&self.collector.explorer(&self.config, &self.server).await?).await?;
        if self.discovery_status.update(&self.server, |state| state.baseline.depth == 0) {
            self.files.try_save(&survey).await;
            self.discovery_status.update(&self.server, |state| state.baseline = survey.clone());
        }
        self.discovery_status.update(&self.server, |state| state.latest = Some(survey));
        Ok(())
    }
}
