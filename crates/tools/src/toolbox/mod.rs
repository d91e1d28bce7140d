//! `Toolbox`, through which every call passes. It applies the rate limit and the access rules, checks the arguments,
//! runs the tool, and writes the audit record.

mod archive;
mod deliveries;
mod draft_report;
mod prompts;
mod resources;
#[cfg(test)]
mod task_tests;
mod task_worker;
mod tasks;
mod typed;
mod webhook;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
pub use archive::{ArchiveStatus, protect_archive_after_restore};
use parking_lot::Mutex;
pub use prompts::{Prompt, PromptArgument};
pub use resources::{Content, Hierarchy, HierarchyAsset, Resource, ResourcePage, Template};
use serde_json::Value;
use tagbridge_core::text::backticked;
use tagbridge_model::config::Config;
use tagbridge_model::{MAX_ENUMERATED_TAGS, Model};
pub use typed::RecordedRepeats;

use self::archive::Archive;
use crate::access::{Caller, Limiter, Outcome, Record, Visible};
use crate::context::{NamedAssets, Plant};
use crate::events::{CollectionHealth, EventSources, Watcher};
use crate::{Context, Entry, Origin, Spec, Stores, ToolError, ToolErrorKind};

/// Where `tag` is optional, its schema lists the model's tag names only if they take at most this many bytes.
const MAX_OPTIONAL_TAG_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Answer {
    pub result: Value,
    /// `result` as JSON.
    pub text: String,
    pub chart: Option<crate::chart::Chart>,
    /// `chart` as a picture.
    pub png: Option<Vec<u8>>,
}

/// Counters since start-up. `running` and `waiting` are gauges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    pub ok: u64,
    pub error: u64,
    pub denied: u64,
    pub time: Duration,
    pub running: usize,
    pub waiting: usize,
}

impl Calls {
    fn count(&mut self, outcome: Outcome, time: Duration) {
        self.time += time;
        match outcome {
            Outcome::Ok => self.ok += 1,
            Outcome::Error => self.error += 1,
            Outcome::Denied => self.denied += 1,
        }
    }
}

/// Every method blocks.
pub struct Toolbox {
    plant: ArcSwap<Plant>,
    archive: Archive,
    stores: Stores,
    limiter: Limiter,
    calls: Mutex<Calls>,
}

impl Toolbox {
    pub fn new(config: &Config, model: Arc<Model>, stores: Stores) -> Toolbox {
        Toolbox {
            plant: ArcSwap::from_pointee(Plant::new(config, model)),
            archive: Archive::new(&config.data_dir, config.archive),
            stores,
            limiter: Limiter::new(&config.limits),
            calls: Mutex::default(),
        }
    }

    pub fn reload(&self, config: &Config, model: Arc<Model>) {
        self.limiter.reload(&config.limits);
        self.stores.events.reload(config.events.clone());
        self.stores.outbox.reload(config);
        self.plant.store(Arc::new(Plant::new(config, model)));
        self.reload_archive(config.archive);
    }

    pub fn stores(&self) -> &Stores {
        &self.stores
    }

    pub fn calls(&self) -> Calls {
        let (running, waiting) = self.limiter.load();
        Calls { running, waiting, ..*self.calls.lock() }
    }

    pub fn model(&self) -> Arc<Model> {
        self.plant.load().model.clone()
    }

    /// Starts raising events from these stores, with the model that is current at each pass.
    pub fn watch_for_events(self: &Arc<Self>, collection: CollectionHealth) -> std::io::Result<Watcher> {
        let (Stores { clock, history, alarms, events, .. }, toolbox) = (&self.stores, self.clone());
        let (clock, history, alarms) = (clock.clone(), history.clone(), alarms.clone());
        Watcher::start(
            events.clone(),
            EventSources { clock, history, alarms, collection, model: Box::new(move || toolbox.model()) },
        )
    }

    /// Whether a rule grants this tool, or `audit` or `metrics`.
    pub fn grants(&self, caller: &Caller, name: &str) -> bool {
        self.plant.load().rules.grant(caller, name).is_some()
    }

    pub fn granted_names(&self, caller: &Caller) -> Vec<&'static str> {
        self.offered().map(|entry| entry.name).filter(|name| self.grants(caller, name)).collect()
    }

    /// The tools that this caller may use, whose schemas name only what it may see.
    pub fn list(&self, caller: &Caller) -> Vec<Spec> {
        let plant = self.plant.load();
        let granted =
            self.offered().filter_map(|entry| Some((entry, plant.rules.grant(caller, entry.name)?)));
        granted.map(|(entry, visible)| entry.spec(tag_names(entry, &plant.model, &visible))).collect()
    }

    pub fn call(
        &self,
        origin: &Origin,
        name: &str,
        arguments: impl Into<Value>,
    ) -> Result<Answer, ToolError> {
        let arguments = arguments.into();
        let Some(entry) = self.offered().find(|entry| entry.name == name) else {
            let problem = format!("There is no tool {}", backticked(name));
            let granted = self.granted_names(&origin.caller);
            let error = ToolError::with_choices(ToolErrorKind::UnknownTool, problem, name, granted);
            return Err(self.refuse(origin, name, &arguments, error));
        };
        self.run_authorized(origin, name, name, &arguments, |context| {
            let result = entry.run(context, &arguments)?;
            let text = serde_json::to_string(&result).unwrap_or_default();
            let chart = context.chart.take();
            let png = chart.as_ref().map(|chart| chart.png()).transpose();
            let png = png.map_err(|cause| ToolError::unavailable("The chart could not be drawn", cause))?;
            let bytes = text.len() + png.as_ref().map_or(0, Vec::len);
            Ok((Answer { result, text, chart, png }, bytes))
        })
    }

    /// Runs `work` if a rule grants `permission` to the caller, and writes an audit record with `action` as its tool.
    /// `work` returns its result and the size in bytes of what the caller will receive.
    pub fn run_authorized<T>(
        &self,
        origin: &Origin,
        action: &str,
        permission: &str,
        arguments: &Value,
        work: impl FnOnce(&mut Context<'_>) -> Result<(T, usize), ToolError>,
    ) -> Result<T, ToolError> {
        self.audited(origin, action, arguments, |plant, named| {
            let asset = arguments["asset_id"].as_str().and_then(|id| plant.model.find_asset(id));
            let Some(mut context) = Context::new(plant, &self.stores, origin, permission) else {
                named.ids.extend(asset.map(|asset| asset.id.to_string()));
                let message =
                    format!("No access rule at this site grants {permission} to {}.", origin.caller);
                return Err(ToolError::forbidden(message));
            };
            let done = work(&mut context);
            // A call with wrong arguments fails before it looks its asset up.
            if let Some(asset) = asset.filter(|_| done.is_err() && context.named().ids.is_empty()) {
                context.record_named(asset);
            }
            *named = context.named().clone();
            done
        })
    }

    /// Writes the audit record of a request that the gateway refuses by itself, and returns the error to answer with.
    pub fn refuse(&self, origin: &Origin, action: &str, arguments: &Value, error: ToolError) -> ToolError {
        self.audited::<()>(origin, action, arguments, |_, _| Err(error.clone())).err().unwrap_or(error)
    }

    /// Applies the caller's rate and concurrency limits. The permit that it returns is released on drop. A refusal is
    /// counted in the audit log, but gets no record of its own.
    pub fn admit(&self, caller: &Caller) -> Result<impl Sized, ToolError> {
        self.stores.audit.has_room_for(caller).and_then(|()| self.limiter.admit(caller)).map_err(|busy| {
            self.stores.audit.count_refusal(caller);
            ToolError::new(ToolErrorKind::Busy { retry_after: busy.retry_after() }, busy.to_string())
        })
    }

    /// Applies the rate limit, runs `work`, and writes the audit record. `work` must check the access rules itself.
    fn audited<T>(
        &self,
        origin: &Origin,
        action: &str,
        arguments: &Value,
        work: impl FnOnce(&Plant, &mut NamedAssets) -> Result<(T, usize), ToolError>,
    ) -> Result<T, ToolError> {
        let started = Instant::now();
        let permit = self.admit(&origin.caller)?;
        let mut named = NamedAssets::default();
        let done = catch_unwind(AssertUnwindSafe(|| work(&self.plant.load_full(), &mut named)))
            .unwrap_or_else(|_| {
                Err(ToolError::unavailable("The call failed inside tagbridge", backticked(action)))
            });
        // The permit is released before the audit log is synced, so that waiting calls can run and share that sync.
        drop(permit);
        let (outcome, bytes) = match &done {
            Ok((_, bytes)) => (Outcome::Ok, *bytes),
            Err(error) if named.has_hidden || error.kind == ToolErrorKind::Forbidden => {
                (Outcome::Denied, error.message.len())
            }
            Err(error) => (Outcome::Error, error.message.len()),
        };

        let record = Record {
            caller: &origin.caller,
            trace_id: origin.trace_id,
            tool: action,
            arguments,
            assets: &named.ids,
            outcome,
            bytes,
        };
        let recorded = self.stores.audit.record(record);
        self.calls.lock().count(if recorded.is_ok() { outcome } else { Outcome::Error }, started.elapsed());
        recorded.map_err(|_| {
            let message = "The call is refused, because the appliance cannot write its audit record. \
                           `tagbridge status` on the appliance says why.";
            ToolError::new(ToolErrorKind::Unavailable, message)
        })?;
        done.map(|(result, _)| result)
    }

    /// Runs `work` with what a rule for `permission` grants to the caller, or returns `None` if there is no such rule.
    /// It applies no rate limit and writes no audit record.
    fn with_context<T>(
        &self,
        origin: &Origin,
        permission: &str,
        work: impl FnOnce(&mut Context<'_>) -> T,
    ) -> Option<T> {
        let plant = self.plant.load_full();
        Context::new(&plant, &self.stores, origin, permission).map(|mut context| work(&mut context))
    }

    fn offered(&self) -> impl Iterator<Item = &'static Entry> {
        Entry::all().iter().filter(|entry| (entry.is_offered)(&self.stores))
    }
}

/// Returns the tag names for the `enum` of a tool's `tag` argument. The list is empty if the tool has no such argument,
/// or if the names would make the tool list too long.
fn tag_names<'a>(entry: &Entry, model: &'a Model, visible: &Visible) -> Vec<&'a str> {
    let mut names = BTreeSet::new();
    if entry.input_schema()["properties"].get("tag").is_some() {
        for tag in model.tags().iter().filter(|tag| visible.contains(tag.asset) && (entry.takes_tag)(tag)) {
            names.insert(&*tag.name);
            if names.len() > MAX_ENUMERATED_TAGS {
                return Vec::new();
            }
        }
    }
    let is_optional = !entry.requires("tag");
    if is_optional && names.iter().map(|name| name.len()).sum::<usize>() > MAX_OPTIONAL_TAG_BYTES {
        return Vec::new();
    }
    names.into_iter().collect()
}
