//! Where log lines go, and which of them.

use std::io::IsTerminal;

use tracing::field::Field;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use crate::text::printable;

/// Libraries are silent by default: they would repeat, in their own words, faults that we report once.
const SERVICE: &str = "off,tagbridge=info,audit=info";
const COMMAND: &str = "off,tagbridge=warn";

pub fn start(is_service: bool) {
    let default = if is_service { SERVICE } else { COMMAND };
    let filter = EnvFilter::try_from_env("TAGBRIDGE_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let journal = (is_service && stderr_is_the_journal()).then(tracing_journald::layer).and_then(Result::ok);
    let stderr = journal.is_none().then(|| {
        tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .log_internal_errors(false)
            .fmt_fields(debug_fn(write_field).delimited(" "))
    });
    let journal = journal.map(|layer| layer.with_field_prefix(None));
    tracing_subscriber::registry().with(filter).with(journal).with(stderr).init();
}

/// Escaped here, so that no text from a server or a caller can forge a line.
fn write_field(to: &mut Writer<'_>, field: &Field, value: &dyn std::fmt::Debug) -> std::fmt::Result {
    let value = format!("{value:?}");
    match field.name() {
        "message" => write!(to, "{}", printable(&value)),
        name => write!(to, "{name}={}", printable(&value)),
    }
}

/// The variable alone is not enough: a child whose stderr goes elsewhere inherits it.
fn stderr_is_the_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
