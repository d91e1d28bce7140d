//! Collecting from OPC UA servers, read-only.

mod alarms;
mod explorer;
mod health;

use std::path::Path;
use std::sync::Arc;

pub use alarms::{AlarmChange, AlarmEvent, AlarmLog, AlarmPage, AlarmQuery};
pub use explorer::{Child, Description, Explorer, NodeKind};
pub use health::{Counters, Health, Problem, ServerHealth, ServerState, TagProblem, TagProblemKind};
use tokio::sync::watch;

use crate::clock::Clock;
use crate::config::Config;
use crate::finding::Finding;
use crate::history::History;
use crate::model::{Model, Published, Tag};
use crate::series::Status;

/// Cheap to clone.
#[derive(Clone)]
pub struct Collector(watch::Sender<Arc<Catalogue>>);

impl Collector {
    /// Inside tokio. Takes the model as written, not filled in. Returns at once.
    pub fn start(_: &Config, _: Arc<Model>, _: History, _: AlarmLog, _: Clock) -> anyhow::Result<Collector> {
        Ok(Collector(watch::Sender::default()))
    }

    /// After `History::set_model`. It cannot fail; `collect::check_files` finds bad files beforehand.
    pub fn reload(&self, _: &Config, _: Arc<Model>) {}

    pub async fn stop(&self) {}

    /// Tag positions are those of `model`.
    pub fn health(&self, _model: &Model) -> Health {
        Health::default()
    }

    pub fn published(&self) -> watch::Receiver<Arc<Catalogue>> {
        self.0.subscribe()
    }
}

/// What servers have published about their nodes: `model.filled_in(|tag| catalogue.get(tag))`.
#[derive(Default)]
pub struct Catalogue;

impl Catalogue {
    pub fn get(&self, _tag: &Tag) -> Option<Published> {
        None
    }
}

/// As last stored.
pub fn published(_data_dir: &Path) -> Catalogue {
    Catalogue
}

/// Reads every password, certificate and key that the servers' sections name.
pub fn check_files(_: &Config) -> Result<(), Problem> {
    Ok(())
}

/// Tries one server, step by step.
pub async fn doctor(_: &Config, _: &Model, _server: &str) -> Vec<Finding> {
    todo!()
}

/// Such as `BadSensorFailure`.
pub fn status_name(status: Status) -> String {
    let code = opcua::types::SubStatusCode::from_value(status.0 & 0xffff_0000);
    code.map_or_else(|| format!("0x{:08X}", status.0), |code| code.name().to_owned())
}
