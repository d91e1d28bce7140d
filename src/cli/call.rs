//! `tagbridge call`: calls one tool from the command line, and prints its result.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::{Map, Value};
use tagbridge_tools::Entry;

use super::{ConfigFile, output, result_tables, usage_error};
use crate::service::commands::call::{Call, ChartFormat};
use crate::service::system_user;

#[derive(clap::Args)]
pub struct Args {
    /// Such as find_assets or get_tag_trend. Left out, the tools are listed
    tool: Option<String>,
    /// Arguments, such as asset_id=P-2301 start=-8h tags=flow,pressure
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// Print exactly what an agent gets
    #[arg(long)]
    json: bool,
    /// With get_tag_trend or get_trends: also draw it, into a .png or .svg file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(tool) = args.tool else {
        let rows = Entry::all().iter().map(|entry| [entry.name.into(), usage(entry)]);
        output::table(&["tool", "arguments"], rows)?;
        return Ok(ExitCode::SUCCESS);
    };
    let picture = args.chart.as_deref().map(|path| chart_format(&tool, path)).transpose()?;
    let mut arguments = arguments(Entry::named(&tool), &args.arguments)?;
    arguments.extend(picture.map(|_| ("chart".to_owned(), true.into())));
    let call = Call { user: system_user(), tool, arguments: arguments.into(), picture };
    let mut chart = Vec::new();
    let result = crate::service::send(&args.config.load()?, call, &mut std::io::empty(), &mut chart)?;
    if let Some(path) = &args.chart {
        std::fs::write(path, chart).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.json {
        output::json(&result)?
    } else {
        result_tables::print(&result)?
    }
    Ok(ExitCode::SUCCESS)
}

fn chart_format(tool: &str, path: &Path) -> anyhow::Result<ChartFormat> {
    if !matches!(tool, "get_tag_trend" | "get_trends") {
        return Err(usage_error("--chart draws only get_tag_trend and get_trends"));
    }
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("png") => Ok(ChartFormat::Png),
        Some("svg") => Ok(ChartFormat::Svg),
        _ => Err(usage_error(format!("--chart {}: the name must end in .png or .svg", path.display()))),
    }
}

fn usage(entry: &Entry) -> String {
    let names = entry.input_schema()["properties"].as_object().into_iter().flat_map(Map::keys);
    names
        .map(|name| if entry.requires(name) { name.clone() } else { format!("[{name}]") })
        .collect::<Vec<_>>()
        .join(" ")
}

/// Splits a list at its commas, except those inside a formula's brackets or quotation marks.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted) = (0, false);
    let separates = move |c: char| {
        match c {
            '"' => is_quoted = !is_quoted,
            '(' | '[' if !is_quoted => depth += 1,
            ')' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth <= 0 && !is_quoted
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// Parses `NAME=VALUE` pairs. Each value gets the type that the tool's schema gives it, so an asset called `2301` stays
/// text. A value that does not parse as its type is sent as text, so that the tool reports the mistake.
fn arguments(tool: Option<&Entry>, pairs: &[String]) -> anyhow::Result<Map<String, Value>> {
    let mut arguments = Map::new();
    for pair in pairs {
        let (name, text) =
            pair.split_once('=').ok_or_else(|| usage_error(format!("`{pair}` is not NAME=VALUE")))?;
        let value = match tool.and_then(|tool| tool.input_schema()["properties"][name]["type"].as_str()) {
            Some("string") => None,
            Some("boolean") => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Some("array") => serde_json::from_str(text)
                .ok()
                .filter(Value::is_array)
                .or_else(|| Some(split_list(text).collect())),
            _ => serde_json::from_str(text).ok(),
        };
        if arguments.insert(name.into(), value.unwrap_or_else(|| text.into())).is_some() {
            return Err(usage_error(format!("`{name}` is given twice")));
        }
    }
    Ok(arguments)
}
