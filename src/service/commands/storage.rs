//! Control commands about the stored files themselves.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use tagbridge_core::diagnostic::Diagnostic;
use tagbridge_core::series::Window;
use tagbridge_history::DamagedFile;

use crate::service::backup::{Contents, pack};
use crate::service::{Appliance, ControlCommand, Streams};

/// Streams the data folder as an archive.
#[derive(Serialize, Deserialize)]
pub struct Backup;

impl ControlCommand for Backup {
    const NAME: &'static str = "backup";
    const AUDITED: bool = true;
    type Reply = Contents;

    fn run(self, appliance: &Appliance, Streams { output, .. }: Streams) -> anyhow::Result<Contents> {
        pack(appliance, output)
    }
}

/// Verifies every checksum of history. Damage fails the first check that reports it, and is a warning in later ones.
#[derive(Serialize, Deserialize)]
pub struct Check;

impl ControlCommand for Check {
    const NAME: &'static str = "history check";
    type Reply = Vec<Diagnostic>;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Vec<Diagnostic>> {
        let (checked, model) = (appliance.history()?.check()?, appliance.model()?);
        let finding = |file: &DamagedFile| {
            let stamps =
                file.window.map(|window| [window.start(), window.end()].map(|it| it.in_zone(model.zone())));
            let message = match stamps {
                Some([start, end]) if file.salvaged => {
                    format!(
                        "damaged. It held {start} to {end}; its sound parts are kept, and the rest is a gap"
                    )
                }
                Some([start, end]) => format!("damaged. It held {start} to {end}, which is now a gap"),
                None => "damaged. No time is known to be lost with it".to_owned(),
            };
            let diagnostic = if file.is_new { Diagnostic::error } else { Diagnostic::warning };
            let remedy = "check the disk; `tagbridge history import` fills a gap from another source";
            diagnostic(file.path.display().to_string(), message, remedy)
        };
        let (files, size, samples) = (checked.files, ByteSize(checked.bytes), checked.samples);
        let read =
            Diagnostic::ok("history", format!("read {files} files, {size}, with {samples} sealed samples"));
        Ok(std::iter::once(read).chain(checked.damaged.iter().map(finding)).collect())
    }
}

/// Moves what clock corrections have set aside into time that has no data.
#[derive(Serialize, Deserialize)]
pub struct PutBack {
    pub by_millis: i64,
}

impl ControlCommand for PutBack {
    const NAME: &'static str = "history put-back";
    const AUDITED: bool = true;
    type Reply = Vec<Diagnostic>;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Vec<Diagnostic>> {
        let (outcome, model) = (appliance.history()?.put_back(self.by_millis)?, appliance.model()?);
        let span = |window: Window| {
            format!("{} to {}", window.start().in_zone(model.zone()), window.end().in_zone(model.zone()))
        };
        let moved = match outcome.window {
            Some(window) => {
                format!("what was set aside now fills the time without data from {}", span(window))
            }
            None => "nothing is set aside".into(),
        };
        let left = outcome.left_aside.map(|window| {
            let message = format!("{} also stays set aside, since not all of it fitted", span(window));
            Diagnostic::warning("history", message, "nothing need be done: it expires like other history")
        });
        Ok(std::iter::once(Diagnostic::ok("history", moved)).chain(left).collect())
    }
}
