//! `tagbridge history import`: reads a file, sends its samples to the store, and reports what was stored.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Serialize;
use tagbridge_core::text::quoted;
use tagbridge_history::Imported;
use tagbridge_import::history_files::transfer::Sender;
use tagbridge_import::history_files::{
    DEFAULT_MAX_GAP, HistoryFile, Occurrence, Outcome, QualityCodes, Request, Values,
};
use tagbridge_import::sheet::DateOrder;
use tagbridge_model::Model;
use tagbridge_model::config::Config;

use crate::cli::files;
use crate::cli::output::{self, say};
use crate::service::{self, commands};

#[derive(clap::Args)]
pub struct Args {
    /// Rows of time,asset_id,tag,value[,quality]; or with --asset, a time and a column for each tag. - is stdin
    file: PathBuf,
    /// The asset whose tags the file holds
    #[arg(long, value_name = "ID")]
    asset: Option<String>,
    /// Say what a column or a tag name is: TAG, ASSET.TAG, time, date, milliseconds, asset_id, tag, value, quality or ignore
    #[arg(long = "column", value_name = "HEADER=TAG", value_parser = files::column)]
    columns: Vec<(String, String)>,
    /// The longest that an analog value holds, and that any value holds while the file has no rows [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = max_gap)]
    max_gap: Option<Duration>,
    /// The zone of times that have no offset, such as Asia/Tokyo or +08:00 [default: the file's, else the plant's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = zone_or_offset)]
    timezone: Option<TimeZone>,
    /// How to read 01/02/2027, where no other date shows it
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = files::one_of([
        ("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst), ("ymd", DateOrder::YearFirst),
    ]))]
    date_order: Option<DateOrder>,
    /// Which pass a time in the hour that occurs twice belongs to, where the order of rows does not show it
    #[arg(long, value_name = "PASS", value_parser = files::one_of([("first", Occurrence::First), ("second", Occurrence::Second)]))]
    repeated_hour: Option<Occurrence>,
    /// What the numbers in a quality column mean, where the file does not show it
    #[arg(long, value_name = "CODES", ignore_case = true, value_parser = files::one_of([
        ("opc-da", QualityCodes::OpcDa), ("opc-ua", QualityCodes::OpcUa),
        ("wonderware", QualityCodes::Wonderware), ("ignition", QualityCodes::Ignition),
        ("one-is-good", QualityCodes::OneIsGood), ("zero-is-good", QualityCodes::ZeroIsGood),
    ]))]
    quality_codes: Option<QualityCodes>,
    /// For tags with a scale: whether the file has the server's raw values or engineering units
    #[arg(long, value_name = "KIND", value_parser = files::one_of([("raw", Values::Raw), ("scaled", Values::Scaled)]))]
    values: Option<Values>,
    #[command(flatten)]
    table: files::TableOptions,
    /// Store the rest of a file that has rows which cannot be read
    #[arg(long)]
    skip_bad_rows: bool,
    /// Say how each column and time would be read, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn max_gap(text: &str) -> Result<Duration, &'static str> {
    tagbridge_model::toml_file::parse_duration(text)
        .filter(|gap| !gap.is_zero())
        .ok_or("write a duration such as 10m or 2h")
}

fn zone_or_offset(text: &str) -> Result<TimeZone, &'static str> {
    let offset = || jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text);
    files::zone(text)
        .or_else(|_| offset().map_err(|_| "name a zone such as Europe/Berlin, or an offset such as +08:00"))
}

#[derive(Serialize)]
struct ImportReport {
    dry_run: bool,
    #[serde(flatten)]
    file: Outcome,
    /// This is `None` in a dry run.
    #[serde(flatten)]
    store: Option<Imported>,
}

pub fn run(config: &Config, args: Args) -> Result<ExitCode> {
    let model = config.load_model()?;
    let request = Request {
        asset: args.asset,
        columns: args.columns,
        table_options: tagbridge_import::sheet::Options {
            date_order: args.date_order,
            ..args.table.options()
        },
        zone: args.timezone,
        repeated_hour: args.repeated_hour,
        quality_codes: args.quality_codes,
        values: args.values,
        max_gap: args.max_gap,
        skip_bad_rows: args.skip_bad_rows,
    };
    let full_path = std::path::absolute(&args.file).ok().filter(|path| path.exists());
    let command = commands::history_files::Import {
        file: full_path.as_ref().unwrap_or(&args.file).display().to_string(),
        max_gap: args.max_gap.unwrap_or(DEFAULT_MAX_GAP),
    };
    let report = HistoryFile::open(&args.file, &model, &request)
        .and_then(|file| match args.dry_run {
            true => Ok(ImportReport { dry_run: true, file: file.read(&|_| (), |_| Ok(()))?, store: None }),
            false => transfer(config, &model, &file, command),
        })
        .with_context(|| format!("{} was not imported", args.file.display()))?;
    if args.json {
        output::json(&report)?;
    } else {
        print_report(&report, &model)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads the file on one thread, and streams its samples to the store, which is in this process or in the service.
fn transfer(
    config: &Config,
    model: &Model,
    file: &HistoryFile,
    command: commands::history_files::Import,
) -> Result<ImportReport> {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(file.size()).with_style(style).with_message("reading");
    let (mut samples, pipe) = io::pipe()?;
    let (read, stored) = std::thread::scope(|threads| {
        let reading = threads.spawn(|| {
            let mut sender = Sender::new(pipe, model);
            let outcome = file.read(&|position| bar.set_position(position), |entry| sender.send(entry))?;
            bar.set_message("storing");
            sender.finish(&outcome).map(|()| outcome)
        });
        let stored = service::send(config, command, &mut samples, &mut io::sink());
        drop(samples);
        (reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), stored)
    });
    bar.finish_and_clear();
    let is_closed = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
    };
    match (read, stored) {
        (Ok(file), Ok(store)) => Ok(ImportReport { dry_run: false, file, store: Some(store) }),
        // Whichever end fails first makes the other fail too.
        (Err(error), _) if !is_closed(&error) => Err(error),
        // The caller treats a broken pipe as a closed stdout and exits with 0, so the real cause must replace it.
        (_, Err(error)) | (Err(error), _) => {
            Err(if is_closed(&error) { anyhow!("{error:#}") } else { error })
        }
    }
}

fn print_report(ImportReport { file, store, dry_run }: &ImportReport, model: &Model) -> io::Result<()> {
    let store = store.clone().unwrap_or_default();
    if *dry_run {
        let rows = file.columns.iter().enumerate().map(|(at, column)| {
            [
                (at + 1).to_string(),
                column.header.clone(),
                column.read_as.clone().unwrap_or("(skipped)".into()),
            ]
        });
        output::table(&["column", "header", "read as"], rows)?;
        say!(
            "Nothing was stored. The file has {} values of {} tags in {} rows.",
            file.values,
            file.tags,
            file.rows
        )?;
    } else {
        say!("Stored {} of the {} values in {} rows.", store.stored, file.values, file.rows)?;
    }
    let counts = [
        (store.already_had_data, "fall in time that already has data, which stays as it is"),
        (store.repeated, "were replaced by a later row for the same time"),
        (store.only_summarised, "are older than history.keep, so only their hourly summaries are kept"),
        (store.older_than_keep, "are older than history.keep and were not stored; raise it and import again"),
        (
            store.in_the_future,
            "lie in the future and were not stored; check the file's zone and the appliance's clock",
        ),
        (file.without_value, "are empty, NaN or an error, and count as bad quality"),
        (file.not_good, "are marked as bad or uncertain"),
    ];
    for (count, what) in counts.into_iter().filter(|(count, _)| *count > 0) {
        say!("  {count} {what}")?;
    }
    if let (Some(first), Some(last)) = (&file.first_time, &file.last_time) {
        say!("Its times run from {first} to {last}.")?;
    }
    if let Some(zone) = &file.zone {
        say!("Times with no offset are read in {zone}.")?;
    }
    if let Some(time) = store.expired_before {
        say!("History before {} was removed to stay within history.max_size.", time.in_zone(model.zone()))?;
    }
    if !file.skipped_columns.is_empty() {
        let names: Vec<_> = file.skipped_columns.iter().map(|name| quoted(name)).collect();
        say!("Skipped columns: {}. To read one, give --column \"Header=tag\".", names.join(", "))?;
    }
    if file.bad_rows.count > 0 {
        output::lines(&format!("Skipped {} bad rows:{}", file.bad_rows.count, file.bad_rows))?;
    }
    file.notes.iter().try_for_each(|note| say!("Note: {note}."))?;
    store.import_id.map_or(Ok(()), |id| say!("To take this import back, run: tagbridge history undo {id}"))
}
