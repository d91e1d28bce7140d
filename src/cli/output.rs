//! Printing results. Every function returns an error if the pipe is closed, so `| head` does not panic.

use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;
use tagbridge_core::diagnostic::{Diagnostic, Severity};
use tagbridge_core::text::printable;

/// Prints one line, with anything that could control the terminal escaped. It returns an `io::Result`.
macro_rules! say {
    () => { $crate::cli::output::line("") };
    ($($format:tt)+) => { $crate::cli::output::line(&format!($($format)+)) };
}
pub(crate) use say;

pub fn line(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text))
}

/// Prints text of several lines, and escapes each.
pub fn lines(text: &str) -> io::Result<()> {
    text.lines().try_for_each(line)
}

/// Prints a result as one line of JSON.
pub fn json(result: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(result)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

/// Prints aligned columns under a header, which may be empty.
pub fn table<Row>(header: &[&str], rows: impl IntoIterator<Item = Row>) -> io::Result<()>
where
    Row: IntoIterator<Item: AsRef<str>>,
{
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
    if !header.is_empty() {
        table.set_header(header.iter().map(|name| printable(name).into_owned()));
    }
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(cell.as_ref()).into_owned()).collect::<Vec<_>>());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    writeln!(io::stdout(), "{}", table.trim_fmt())
}

/// The exit status of a command that looks for problems.
pub fn exit_code(is_healthy: bool) -> ExitCode {
    if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints the outcome of each check, and returns the exit status.
pub fn diagnostics(findings: Vec<Diagnostic>, as_json: bool) -> io::Result<ExitCode> {
    let is_healthy = findings.iter().all(|finding| finding.severity != Severity::Error);
    if as_json {
        json(&serde_json::json!({ "healthy": is_healthy, "findings": findings }))?;
    } else {
        let rows = findings.into_iter().flat_map(|finding| {
            let label = match finding.severity {
                Severity::Ok => "ok",
                Severity::Warning => "warning",
                Severity::Error => "FAILED",
            };
            let remedy = (finding.severity != Severity::Ok)
                .then(|| [String::new(), String::new(), format!("→ {}", finding.remedy())]);
            std::iter::once([label.into(), finding.subject, finding.message]).chain(remedy)
        });
        table(&[], rows)?;
    }
    Ok(exit_code(is_healthy))
}
