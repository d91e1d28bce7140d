//! An OPC UA client that can only read.
//!
//! `wire` is the only code that sends to a server, and holds the list of allowed services. `security` has
//! certificates, trust and logins, on the algorithms in `crypto`. `session` opens a session, and reads and browses
//! through it. `structure` selects a part of a value.

mod crypto;
pub mod fuzzing;
pub mod security;
pub mod session;
pub mod state_files;
pub mod structure;
pub mod wire;

use tagbridge_core::series::Status;
use tagbridge_core::text::{is_invisible, shortened};

/// The name of a status code, such as `BadSensorFailure`.
pub fn status_name(status: Status) -> String {
    let code = opcua::types::SubStatusCode::from_value(wire::without_flags(status.0.into()).bits());
    code.map_or_else(|| format!("0x{:08X}", status.0), |code| code.name().to_owned())
}

/// A server's text as one line of at most `max_chars` characters, without invisible characters.
pub fn server_text(text: &str, max_chars: usize) -> String {
    shortened(text.trim(), max_chars).replace(char::is_whitespace, " ").replace(is_invisible, "")
}

/// Runs `work` on a blocking thread, so that it does not delay other servers' tasks.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
