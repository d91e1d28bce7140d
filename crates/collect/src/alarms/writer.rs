//! Finds the asset of each of one server's events, and stores them. It is a task of its own, so values never wait for
//! the alarm log.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexSet;
use opcua::types::{BrowseDirection, NodeId, ReferenceTypeId};
use tagbridge_core::clock::{Clock, Retained};
use tagbridge_core::health::Problem;
use tagbridge_core::series::{GapReason, Time, Window};
use tagbridge_history::alarms::{AlarmLog, ConditionScan, Entry, Span};
use tagbridge_model::{AssetIx, Model};
use tagbridge_opcua::blocking;
use tagbridge_opcua::session::Session;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::buffer::BufferedEvents;
use super::conditions::ScanResult;
use super::fields::ReceivedEvent;
use super::sources::{SourceIndex, common_ancestor};
use crate::server_log::ServerLog;

/// Without events, the period of listening is written this often. A crash turns at most this much time into a gap.
const WRITE_EVERY: Duration = Duration::from_secs(30);
const MAX_BROWSED: usize = 10_000;
const BROWSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the server's task hands over at each tick.
pub struct AlarmBatch {
    pub received: BufferedEvents,
    pub recovered: Option<RecoveredEvents>,
    pub scan: Option<ScanResult>,
    /// It is present whenever the batch has events, and was built for `model`.
    pub sources: Option<Arc<SourceIndex>>,
    pub session: Option<Arc<Session>>,
    pub model: Arc<Model>,
    pub keep: Duration,
    /// The appliance is stopping.
    pub is_last: bool,
}

/// Events from the server's history.
pub struct RecoveredEvents {
    pub events: Vec<ReceivedEvent>,
    /// All events of this part of a gap have now been recovered.
    pub closed: Option<Window>,
    /// The history has been read to its clean end at this time.
    pub baseline: Option<Time>,
    /// It is signalled when they are on disk, and dropped if they cannot be stored.
    pub stored: oneshot::Sender<()>,
}

pub struct AlarmWriter {
    server: String,
    log: AlarmLog,
    clock: Clock,
    server_log: ServerLog,
    /// The asset that was found by browsing, for each source that is not in the index.
    browsed: HashMap<NodeId, Option<AssetIx>>,
    /// The index for which `browsed` is valid.
    browsed_with: Weak<SourceIndex>,
    last_write: Instant,
    /// The time up to which events are safely stored, and whether a write has failed since.
    stored_until: Time,
    failed: bool,
    /// The log's coverage must not include time before this, because the events of that time could not be written.
    not_before: Time,
}

impl AlarmWriter {
    pub fn new(server: String, log: AlarmLog, clock: Clock, server_log: ServerLog) -> AlarmWriter {
        AlarmWriter {
            server,
            log,
            clock,
            server_log,
            browsed: HashMap::default(),
            browsed_with: Weak::new(),
            last_write: Instant::now(),
            stored_until: Time::MIN,
            failed: false,
            not_before: Time::MIN,
        }
    }

    /// Runs until the sender is dropped.
    pub async fn run(mut self, mut batches: mpsc::Receiver<AlarmBatch>) {
        while let Some(batch) = batches.recv().await {
            if let Err(cause) = self.write(batch).await {
                let problem = Problem::new("its alarms cannot be stored", "Check the disk");
                self.server_log.warn(&problem.because(format!("{cause:#}")));
            }
        }
    }

    async fn write(&mut self, mut batch: AlarmBatch) -> anyhow::Result<()> {
        let BufferedEvents { mut events, ended, listening, clock_steps } =
            std::mem::take(&mut batch.received);
        for step in clock_steps {
            (self.not_before, self.stored_until) =
                (step.corrected(self.not_before), step.corrected(self.stored_until));
            let (log, server) = (self.log.clone(), self.server.clone());
            if let Err(cause) = blocking(move || log.follow_clock_step(&server, step)).await {
                let problem =
                    Problem::new("its alarms keep the times that a wrong clock gave them", "Check the disk");
                self.server_log.warn(&problem.because(format!("{cause:#}")));
            }
        }
        let trimmed = |window: Window| Window::new(window.start().max(self.not_before), window.end());
        let (listening, recovered, scan) =
            (listening.map(trimmed), batch.recovered.take(), batch.scan.take());
        let has_changes = !events.is_empty() || !ended.is_empty() || recovered.is_some() || scan.is_some();
        if !has_changes && !batch.is_last && (listening.is_none() || self.last_write.elapsed() < WRITE_EVERY)
        {
            self.log.set_listening(&self.server, listening);
            return Ok(());
        }
        let mut spans: Vec<Span> =
            ended.into_iter().map(|(window, reason)| (trimmed(window), reason)).collect();
        spans.extend(listening.map(|window| (window, Some(GapReason::ApplianceDown))));
        if self.failed {
            spans.push((Window::new(self.stored_until, self.stored_until), Some(GapReason::StorageFull)));
        }
        let (mut baseline, mut stored) = (None, None);
        if let Some(recovered) = recovered {
            events.splice(..0, recovered.events);
            spans.extend(recovered.closed.map(|window| (window, None)));
            (baseline, stored) = (recovered.baseline, Some(recovered.stored));
        }
        let entries = self.find_assets(events, &batch).await;
        let scan = match scan {
            Some(ScanResult { listening_since, conditions, complete, .. }) => Some(ConditionScan {
                listening_since,
                conditions: self.find_assets(conditions, &batch).await,
                complete,
            }),
            None => None,
        };
        let (log, server, now) = (self.log.clone(), self.server.clone(), self.clock.now());
        let expired = Some(self.clock.expired_before(Retained::History, batch.keep));
        let written = blocking(move || {
            log.write(&server, &entries, &spans, expired)?;
            scan.iter().try_for_each(|scan| log.write_scan(&server, scan))?;
            baseline.into_iter().try_for_each(|time| log.write_baseline(&server, time))
        });
        let written = written.await;
        (self.last_write, self.failed) = (Instant::now(), written.is_err());
        if self.failed {
            self.not_before = now;
        } else {
            self.stored_until = listening.map_or(self.stored_until, Window::end);
            if let Some(stored) = stored {
                let _ = stored.send(());
            }
        }
        self.log.set_listening(&self.server, listening.filter(|_| !batch.is_last && !self.failed));
        written
    }

    /// Finds the asset and the tag that each event is about.
    async fn find_assets(&mut self, events: Vec<ReceivedEvent>, batch: &AlarmBatch) -> Vec<Entry> {
        let (Some(sources), model) = (&batch.sources, &*batch.model) else { return Vec::new() };
        if self.browsed_with.as_ptr() != Arc::as_ptr(sources) || self.browsed.len() > MAX_BROWSED {
            (self.browsed, self.browsed_with) = (HashMap::default(), Arc::downgrade(sources));
        }
        let browsed = &mut self.browsed;
        let found: Vec<_> = events.iter().map(|event| sources.find(model, event)).collect();
        // A source that is still unknown may be an object whose variables are our tags.
        let unknown =
            events.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(it, _)| &it.source_node);
        let unknown: IndexSet<_> =
            unknown.filter(|node| node.namespace != 0 && !browsed.contains_key(node)).cloned().collect();
        if let Some(session) = &batch.session {
            for nodes in Vec::from_iter(unknown).chunks(100) {
                let browsing =
                    session.browse(nodes, ReferenceTypeId::HierarchicalReferences, BrowseDirection::Forward);
                let Ok(Ok(below)) = timeout(BROWSE_TIMEOUT, browsing).await else { break };
                for (node, children) in nodes.iter().zip(below) {
                    let tags = children.iter().flat_map(|child| sources.tags_at(&child.node_id.node_id));
                    browsed
                        .insert(node.clone(), common_ancestor(model, tags.map(|tag| model.tag(*tag).asset)));
                }
            }
        }
        let entry = |(event, found): (ReceivedEvent, Option<_>)| {
            let (asset, tag) = found.or_else(|| Some(((*browsed.get(&event.source_node)?)?, None))).unzip();
            Entry {
                asset_id: asset.map(|asset| model.asset(asset).id.clone()),
                tag: tag.flatten().map(|tag| model.tag(tag).name.clone()),
                event: event.event,
            }
        };
        events.into_iter().zip(found).map(entry).collect()
    }
}
