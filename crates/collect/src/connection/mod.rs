//! One task for each server. It owns that server's [`SubscriptionState`](crate::state::SubscriptionState), keeps a
//! session open, and publishes a snapshot of its health. Everything else talks to it through a [`Connection`].
//!
//! `reconnect` is the outer loop. `session_loop` runs one session, with `subscribe`, `publish`, `metadata` and `job_control`
//! as its parts.

mod confirm;
mod create;
mod job_control;
mod jobs;
mod login;
mod metadata;
mod publish;
mod publish_window;
mod reconnect;
mod retry;
mod session_loop;
mod status;
mod subscribe;
mod task;

use std::sync::Arc;

pub use login::{LiveSession, read_facts};
pub use status::HealthSnapshot;
pub use subscribe::create_subscription_request;
use tagbridge_model::Model;
use tagbridge_model::config::Server;
use task::{Command, ConnectionTask};
pub use task::{Settings, Stores};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

/// A handle on one server's task. Cheap to clone.
#[derive(Clone)]
pub struct Connection {
    commands: mpsc::UnboundedSender<Command>,
    health: watch::Receiver<Arc<HealthSnapshot>>,
    stop: CancellationToken,
}

impl Connection {
    /// Returns the handle, and the task to spawn. History knows the server's tags when this returns.
    pub fn new(settings: Settings, stores: Stores) -> (Connection, impl Future<Output = ()>) {
        let ((commands, inbox), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (task, alarm_writer) = ConnectionTask::new(settings, stores, inbox, stop.clone());
        let connection = Connection { commands, health: task.status.subscribe(), stop };
        (connection, async { _ = tokio::join!(task.run(), tokio::spawn(alarm_writer)) })
    }

    pub fn health(&self) -> Arc<HealthSnapshot> {
        self.health.borrow().clone()
    }

    /// Whether the task has ended without being told to, which means that it has panicked.
    pub fn has_failed(&self) -> bool {
        self.commands.is_closed() && !self.stop.is_cancelled()
    }

    /// The first half of a reload. It stops collecting the tags that `model` no longer reads from this server.
    pub async fn remove_outdated_tags(&self, server: Option<Server>, model: Arc<Model>) {
        let (done, confirmation) = oneshot::channel();
        let _ = self.commands.send(Command::RemoveOutdatedTags { server: server.map(Box::new), model, done });
        let _ = confirmation.await;
    }

    /// The second half of a reload. It puts the new settings in force, and starts collecting the model's new tags.
    pub async fn apply_settings(&self, settings: Settings) {
        let (done, confirmation) = oneshot::channel();
        let _ = self.commands.send(Command::ApplySettings { settings: Box::new(settings), done });
        let _ = confirmation.await;
    }

    pub fn certificates_changed(&self) {
        let _ = self.commands.send(Command::CertificatesChanged);
    }

    /// Tells the task to close its session and end.
    pub fn stop(&self) {
        self.stop.cancel();
    }
}
