//! The demo's temporary site: its configuration and model, a running simulator, and a week of history.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use tagbridge_analysis::calendar::recent_shifts;
use tagbridge_core::clock::Clock;
use tagbridge_history::History;
use tagbridge_history::alarms::{AlarmLog, Entry, NewEvent};
use tagbridge_model::Model;
use tagbridge_model::config::Config;
use tagbridge_simulator::{Bottling, Setup, Simulator};
use tokio::runtime::Runtime;

use crate::service::Folder;

const DEFAULT_PORT: u16 = 8787;
const SERVER: &str = "plant";

pub struct Site {
    pub simulator: Simulator,
    pub token: String,
    folder: tempfile::TempDir,
}

impl Site {
    pub fn config_file(&self) -> PathBuf {
        self.folder.path().join("tagbridge.toml")
    }

    pub fn build(runtime: &Runtime, port: Option<u16>) -> anyhow::Result<Site> {
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("tagbridge-demo-").permissions(private).tempdir();
        let folder =
            folder.context("cannot make a temporary folder; set TMPDIR to one that can be written")?;
        let write = |name: &str, text: &str| {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
            std::fs::write(path, text)
        };
        for (name, text) in Bottling::FILES {
            write(&format!("tag-models/{name}"), text)?;
        }
        let model = Arc::new(Model::load(&folder.path().join("tag-models"))?);
        let now = Clock::system().now();
        let mut shifts = recent_shifts(model.calendar(), now, 6).into_iter();
        let (_, night) = shifts
            .find(|(name, shift)| &**name == "night" && shift.end() <= now)
            .context("no night shift has ended")?;
        let plant = Arc::new(Bottling::new(model.clone(), now, night));

        let setup = Setup {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            paths: Vec::new(),
            tags: model.tags().iter().collect(),
            heartbeats: Vec::new(),
            every: Duration::from_secs(1),
            pki: &folder.path().join("simulator"),
        };
        let simulator = runtime.block_on(Simulator::start(&model, plant.clone(), setup))?;
        let token = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(rand::random::<[u8; 24]>());
        let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
        let port = port.or(Some(DEFAULT_PORT).filter(is_free)).unwrap_or(0);
        write("demo.token", &token)?;
        write("tagbridge.toml", &configuration(&simulator, port))?;

        let site = Site { simulator, token, folder };
        let config = Config::load(&site.config_file())?;
        Folder::open(&config.data_dir)?;
        tagbridge_collect::certificates::pin(&config.data_dir, SERVER, &site.simulator.certificate)?;
        seed_history(&config, &model, &plant)?;
        seed_alarms(&config, &plant)?;
        Ok(site)
    }
}

fn configuration(simulator: &Simulator, port: u16) -> String {
    format!(
        r#"site = "bottling-plant"
data_dir = "data"
models = "tag-models"

[servers.{SERVER}]
url = "opc.tcp://{}"
# The simulator serves no history and no events. The past week's values and alarms are stored at the start.
backfill = false
alarms = false

[http]
listen = "127.0.0.1:{port}"

[auth.tokens]
demo = "demo.token"

[[access]]
agent = "token:demo"
assets = ["*"]
tools = ["*", "audit"]

[[access]]
agent = "stdio"
assets = ["*"]
tools = ["*"]
"#,
        simulator.address
    )
}

/// Stores the week of history in the same way as `history import`.
fn seed_history(config: &Config, model: &Model, plant: &Bottling) -> anyhow::Result<()> {
    let history = History::open(&config.data_dir, &config.history, Clock::system(), model, false)?;
    let mut import = history.import();
    for tag in model.tags().iter().filter(|tag| tag.formula().is_none()) {
        plant.history(tag).into_iter().try_for_each(|sample| import.push(tag, sample))?;
    }
    import.commit(Duration::from_secs(3600))?;
    history.close();
    Ok(())
}

fn seed_alarms(config: &Config, plant: &Bottling) -> anyhow::Result<()> {
    let mut entries = Vec::new();
    for alarm in plant.alarms() {
        for (time, active) in
            [(alarm.raised, true)].into_iter().chain(alarm.cleared.map(|time| (time, false)))
        {
            let event = NewEvent {
                time,
                source: alarm.asset_id.clone(),
                condition: Some(alarm.condition.into()),
                alarm_key: format!("{}.{}", alarm.asset_id, alarm.condition),
                severity: alarm.severity,
                message: alarm.message.into(),
                active: Some(active),
                ..NewEvent::default()
            };
            entries.push(Entry { event, asset_id: Some(alarm.asset_id[..].into()), tag: None });
        }
    }
    entries.sort_by_key(|entry| entry.event.time);
    let log = AlarmLog::open(&config.data_dir)?;
    log.write(SERVER, &entries, &[(plant.week(), None)], None)?;
    log.write_baseline(SERVER, plant.week().start())
}
