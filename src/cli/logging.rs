//! Sets up logging: the filter, the format and the writer.

use std::io::IsTerminal;
use std::os::fd::AsFd;

use tagbridge_core::text::printable;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::log_writer::LogWriter;

/// Libraries are silent by default: they would repeat, in their own words, faults that we report once.
const SERVICE_FILTER: &str = "off,tagbridge=info,audit=info";
const COMMAND_FILTER: &str = "off,tagbridge=warn";

/// A command that `answers_calls` must never block on its log. Any other waits for stderr, and loses no line.
pub fn start(is_service: bool, answers_calls: bool) {
    let default = if is_service { SERVICE_FILTER } else { COMMAND_FILTER };
    let filter = EnvFilter::try_from_env("TAGBRIDGE_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(
            answers_calls.then(non_blocking_stderr).flatten().unwrap_or(BoxMakeWriter::new(std::io::stderr)),
        )
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .fmt_fields(debug_fn(write_field).delimited(" "));
    let lines =
        if stderr_is_the_journal() { lines.event_format(JournalFormat).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(filter).with(lines).init();
    if answers_calls {
        // The default hook writes straight to stderr, which could block.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(
                "internal error in thread {}: {panic}",
                std::thread::current().name().unwrap_or("?")
            );
        }));
    }
}

fn non_blocking_stderr() -> Option<BoxMakeWriter> {
    // A duplicate of the descriptor, so that a blocked write does not hold the lock of `std::io::stderr`.
    let stderr = std::fs::File::from(std::io::stderr().as_fd().try_clone_to_owned().ok()?);
    LogWriter::start(stderr).ok().map(BoxMakeWriter::new)
}

/// The journal adds the time, and takes a line's priority from its prefix.
struct JournalFormat;

impl<S, F> FormatEvent<S, F> for JournalFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, F>,
        mut to: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        write!(to, "<{priority}>")?;
        context.format_fields(to.by_ref(), event)?;
        writeln!(to)
    }
}

/// Writes one field with control characters escaped, so that no text from a server or a caller can forge a log line.
fn write_field(to: &mut Writer<'_>, field: &Field, value: &dyn std::fmt::Debug) -> std::fmt::Result {
    let value = format!("{value:?}");
    match field.name() {
        "message" => write!(to, "{}", printable(&value)),
        name => write!(to, "{name}={}", printable(&value)),
    }
}

/// Whether stderr is connected to systemd's journal. `JOURNAL_STREAM` alone does not show that, because a child process
/// whose stderr goes elsewhere inherits it.
fn stderr_is_the_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(std::io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
