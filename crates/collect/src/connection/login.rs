//! Gets a session: resumes the last one if its subscriptions are still of use, and otherwise creates a new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use opcua::types::{AttributeId, ObjectId};
use serde::{Deserialize, Serialize};
use tagbridge_opcua::session::{
    Attempt, ClockReading, ConnectError, Namespaces, NegotiatedSecurity, PendingSession, ResumeToken,
    ServerTarget, Session, Step, read_start_time, value_as,
};
use tagbridge_opcua::state_files::StateFile;
use tagbridge_opcua::wire::RequestError;
use tokio::time::Instant;

use crate::state::ServerFacts;

/// Bits of the EventNotifier attribute (Part 3, 8.59).
const SUBSCRIBE_TO_EVENTS: u8 = 0x01;
const HISTORY_READ: u8 = 0x04;

/// The resume tokens of our sessions that may still be open, by URL. They are kept on disk, so that a session can be
/// closed even after a crash.
#[derive(Default, Serialize, Deserialize)]
pub struct ResumeTokens(pub BTreeMap<String, ResumeToken>);

impl StateFile for ResumeTokens {
    const FILE: &str = "sessions.json";
}

/// The session in use.
#[derive(Clone)]
pub struct LiveSession {
    pub session: Arc<Session>,
    pub standby: bool,
    pub negotiated: NegotiatedSecurity,
}

/// A session, with what was read from the server at its start.
pub struct OpenedSession {
    pub live: LiveSession,
    /// It is the previous session, with its subscriptions.
    pub resumed: bool,
    pub namespaces: Namespaces,
    pub clock: Option<ClockReading>,
    pub facts: ServerFacts,
}

/// The previous session is resumed only before `resumable_until`.
pub async fn open_session(
    target: &ServerTarget,
    resume_tokens: &mut ResumeTokens,
    resumable_until: Option<Instant>,
) -> Result<OpenedSession, ConnectError> {
    let (pending, resumed) = activate_or_create_session(target, resume_tokens, resumable_until).await?;
    let first_reads = async {
        let session = Session::begin(pending.channel).await?;
        let namespaces = session.read_namespaces().await?;
        let facts = if resumed { ServerFacts::default() } else { read_facts(&session).await? };
        let clock = session.read_clock().await?;
        let live = LiveSession {
            session: Arc::new(session),
            standby: target.standby,
            negotiated: pending.negotiated,
        };
        Ok(OpenedSession { live, resumed, namespaces, clock, facts })
    };
    first_reads.await.map_err(|fault| Step::Session.request_failed(&fault))
}

pub async fn read_facts(session: &Session) -> Result<ServerFacts, RequestError> {
    let notifier = session.read_one(ObjectId::Server, AttributeId::EventNotifier).await?;
    let notifier = value_as::<u8>(&notifier).unwrap_or(0);
    Ok(ServerFacts {
        started: read_start_time(&session.channel).await?,
        has_events: notifier & SUBSCRIBE_TO_EVENTS != 0,
        has_event_history: notifier & HISTORY_READ != 0,
    })
}

/// Returns an activated session, and whether it is the previous one. A previous session that is not resumed is closed,
/// so that it does not keep one of the server's few sessions occupied.
async fn activate_or_create_session(
    target: &ServerTarget,
    resume_tokens: &mut ResumeTokens,
    resumable_until: Option<Instant>,
) -> Result<(PendingSession, bool), ConnectError> {
    let mut pending = target.open_channel(Attempt::First).await?;
    let (mut old, mut token, mut resumed) = (resume_tokens.0.get(target.url()).cloned(), None, false);
    // The old token may belong to another client by now. A new session shows whether the server has restarted.
    if old.as_ref().is_some_and(ResumeToken::may_be_reissued) {
        let new_token = pending.log_in(target).await?;
        old = old.filter(|old| old.is_from_the_same_run_as(&new_token));
        if old.is_some() {
            pending.close().await;
            pending = target.open_channel(Attempt::Second).await?;
        } else {
            token = Some(new_token);
        }
    }
    if let Some(old) = old {
        let activated = pending.resume(&old, target).await;
        // Without an answer the session may still be open. After any other outcome its token is of no further use.
        if activated.as_ref().err().is_none_or(|failure| failure.problem != RequestError::TimedOut.into()) {
            resume_tokens.0.remove(target.url());
        }
        resumed = activated.is_ok() && resumable_until.is_some_and(|until| Instant::now() < until);
        match activated {
            Ok(renewed) if resumed => token = Some(renewed),
            Ok(_) => {
                pending.close().await;
                pending = target.open_channel(Attempt::Second).await?;
            }
            Err(failure) if failure.step == Step::Login || failure.unanswered => return Err(failure),
            Err(_) => {}
        }
    }
    let token = match token {
        Some(token) => token,
        None => pending.log_in(target).await?,
    };
    resume_tokens.0.insert(target.url().to_owned(), token);
    target.files.try_save(resume_tokens).await;
    Ok((pending, resumed))
}
