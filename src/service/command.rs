//! The trait for commands that work on the data folder, and their audit records.

use std::io::{self, Read, Write};

use nix::unistd::{Uid, User};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagbridge_tools::access::{Caller, Outcome, Record, TraceId};

use super::Appliance;

pub trait ControlCommand: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// Set this for a command that changes what is stored or trusted, or that copies it out.
    const AUDITED: bool = false;
    type Reply: Serialize + DeserializeOwned;

    /// Carries out the command, in the service or in the command line's own process. This may block.
    fn run(self, appliance: &Appliance, streams: Streams) -> anyhow::Result<Self::Reply>;
}

/// The service cannot see the user's files, so bulk data comes and goes as streams.
pub struct Streams<'a> {
    pub input: &'a mut dyn Read,
    pub output: &'a mut dyn Write,
}

pub(super) fn run_audited<C: ControlCommand>(
    command: C,
    user: &str,
    appliance: &Appliance,
    input: &mut dyn Read,
    output: &mut dyn Write,
) -> anyhow::Result<C::Reply> {
    if !C::AUDITED {
        return command.run(appliance, Streams { input, output });
    }
    let (arguments, mut output) = (serde_json::to_value(&command)?, CountingWriter { to: output, bytes: 0 });
    let reply = command.run(appliance, Streams { input, output: &mut output });
    let arguments = if arguments.is_null() { json!({}) } else { arguments };
    record_command(appliance, user, C::NAME, &arguments, reply.is_ok(), output.bytes);
    reply
}

/// Writes a command's audit record. Unlike a tool call, a command succeeds even if this fails, so that a backup can be
/// taken from a failing disk.
pub(super) fn record_command(
    appliance: &Appliance,
    user: &str,
    name: &str,
    arguments: &Value,
    succeeded: bool,
    bytes: usize,
) {
    let record = Record {
        caller: &Caller::local(user),
        trace_id: TraceId::new(),
        tool: name,
        arguments,
        assets: &[],
        outcome: if succeeded { Outcome::Ok } else { Outcome::Error },
        bytes,
    };
    if let Err(cause) = appliance.audit().and_then(|audit| Ok(audit.record(record)?)) {
        tracing::warn!("`{name}` by {user} is not in the audit log: {cause:#}");
    }
}

struct CountingWriter<'a> {
    to: &'a mut dyn Write,
    bytes: usize,
}

impl Write for CountingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.to.write(bytes).inspect(|written| self.bytes = self.bytes.saturating_add(*written))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

/// Returns the name of the system user or, under `sudo`, of the user who ran it.
pub fn system_user() -> String {
    let uid = Uid::current();
    let own = || User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name);
    std::env::var("SUDO_USER").ok().filter(|_| uid.is_root()).unwrap_or_else(own)
}
