//! The control commands that import and export history, and list and undo imports.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Window;
use tagbridge_history::{ImportRecord, Imported};
use tagbridge_import::history_files::{self, ExportFormat, Exported, transfer};
use tagbridge_model::Tag;

use crate::service::{Appliance, ControlCommand, Streams};

/// Imports history. The input stream is what a [`transfer::Sender`] writes.
#[derive(Serialize, Deserialize)]
pub struct Import {
    pub file: String,
    pub max_gap: Duration,
}

impl ControlCommand for Import {
    const NAME: &'static str = "history import";
    const AUDITED: bool = true;
    type Reply = Imported;

    fn run(self, appliance: &Appliance, Streams { input, .. }: Streams) -> Result<Imported> {
        transfer::receive(input, &*appliance.model()?, appliance.history()?, self.file, self.max_gap)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListImports;

impl ControlCommand for ListImports {
    const NAME: &'static str = "history imports";
    type Reply = Vec<ImportRecord>;

    fn run(self, appliance: &Appliance, _: Streams) -> Result<Vec<ImportRecord>> {
        Ok(appliance.history()?.read_only().imports())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Undo {
    pub id: u64,
}

impl ControlCommand for Undo {
    const NAME: &'static str = "history undo";
    const AUDITED: bool = true;
    type Reply = ImportRecord;

    fn run(self, appliance: &Appliance, _: Streams) -> Result<ImportRecord> {
        Ok(appliance.history()?.undo_import(self.id)?)
    }
}

/// Exports history. The file's content is written to the output stream.
#[derive(Serialize, Deserialize)]
pub struct Export {
    /// The asset to export, with all assets below it. `None` stands for the whole plant.
    pub asset: Option<String>,
    pub tags: Vec<String>,
    pub start: String,
    pub end: String,
    pub format: ExportFormat,
    /// Whether to start with a byte order mark, by which Excel recognises UTF-8.
    pub marked: bool,
}

impl ControlCommand for Export {
    const NAME: &'static str = "history export";
    const AUDITED: bool = true;
    type Reply = Exported;

    fn run(self, appliance: &Appliance, Streams { output, .. }: Streams) -> Result<Exported> {
        let model = appliance.model()?;
        let find_asset = |id: String| history_files::find_asset(&model, &id).map_err(|why| anyhow!(why));
        let asset = self.asset.map(find_asset).transpose()?;
        let scope = asset.map_or(model.tags(), |asset| model.tags_below(asset.ix));
        for name in &self.tags {
            let known = scope.iter().map(|tag| &*tag.name);
            if !known.clone().any(|known| known.eq_ignore_ascii_case(name)) {
                let nearest =
                    tagbridge_core::text::nearest(name, known.collect::<indexmap::IndexSet<_>>(), 5);
                bail!("there is no tag {name}; the nearest are {}", nearest.join(", "));
            }
        }
        let wanted = |tag: &&Tag| {
            // An import refuses calculated tags, so they are exported only by name.
            self.tags.is_empty() && tag.formula().is_none()
                || self.tags.iter().any(|name| tag.name.eq_ignore_ascii_case(name))
        };
        let tags: Vec<_> = scope.iter().filter(wanted).collect();

        let now = appliance.clock().now();
        let time = |option: &str, text: &str| {
            tagbridge_tools::parse_time(text, now, model.zone()).map_err(|fault| anyhow!("{option}: {fault}"))
        };
        let (start, end) = (time("--start", &self.start)?, time("--end", &self.end)?);
        ensure!(
            start < end,
            "--start {} is not before --end {}",
            start.in_zone(model.zone()),
            end.in_zone(model.zone())
        );
        let mut reader = appliance.history()?.reader();
        let end = end.min(reader.complete_until(tags.iter().copied()));
        if self.marked {
            output.write_all("\u{feff}".as_bytes())?;
        }
        let mut query = tagbridge_analysis::HistoryQuery::new(
            &model,
            end,
            |_| true,
            |tag, window, walker| Ok(reader.walk(tag, window, walker)?),
        );
        history_files::export(
            &mut |tag, window, walker| query.walk(tag, window, walker),
            &tags,
            Window::new(start, end),
            model.zone(),
            self.format,
            output,
        )
    }
}
