//! The investigation that an agent would make. Each call takes its arguments from the answers before it.

use super::fields::Fields;
use anyhow::Context;
use serde_json::{Value, json};
use tagbridge_core::series::readable::{length, wall_clock};
use tagbridge_tools::access::{Caller, TraceId};
use tagbridge_tools::{Origin, Toolbox};

use super::plot;
use crate::cli::output::say;

struct Agent<'a> {
    toolbox: &'a Toolbox,
    origin: Origin,
    calls: usize,
    bytes: usize,
}

impl Agent<'_> {
    fn call(&mut self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        let shown = |(name, value): (&String, &Value)| match value.as_str() {
            Some(text) => format!(" {name}={}", wall_clock(text, "%H:%M")),
            None => format!(" {name}={value}"),
        };
        self.calls += 1;
        say!()?;
        say!(
            "{}. {tool}{}",
            self.calls,
            arguments.as_object().into_iter().flatten().map(shown).collect::<String>()
        )?;
        let answer = self.toolbox.call(&self.origin, tool, arguments)?;
        self.bytes += answer.text.len();
        Ok(answer.result)
    }
}

fn hh_mm(stamp: &Value) -> String {
    wall_clock(stamp.as_str().unwrap_or_default(), "%H:%M")
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

pub fn print(toolbox: &Toolbox) -> anyhow::Result<()> {
    let origin = Origin { caller: Caller::token("demo"), trace_id: TraceId::new() };
    let mut agent = Agent { toolbox, origin, calls: 0, bytes: 0 };
    say!()?;
    say!("Why did Line 2 lose output on the night shift?")?;

    let found = agent.call("find_assets", json!({ "query": "line 2", "type": "line" }))?;
    let line = found["assets"][0].text("asset_id");
    let moment = |stamp: &str| stamp.parse::<jiff::Timestamp>().ok();
    let has_ended = |shift: &&Value| moment(shift.text("end")) <= moment(found.text("now"));
    let night = found.list("recent_shifts").iter().filter(has_ended).find(|shift| shift["name"] == "night");
    let (start, end) =
        night.map(|night| (night.text("start"), night.text("end"))).context("no night shift has ended")?;
    let [from, until] = [start, end].map(|stamp| wall_clock(stamp, "%a %H:%M"));
    say!("   {line}. The last night shift ran from {from} to {until}, {} time.", found.text("timezone"))?;

    let timeline =
        agent.call("get_state_timeline", json!({ "asset_id": line, "start": start, "end": end }))?;
    let stop = timeline
        .list("segments")
        .iter()
        .find(|segment| segment["state"] != "execute")
        .context("the line never stopped")?;
    let (stopped_at, stopped_for, reason) =
        (hh_mm(&stop["start"]), length(number(&stop["seconds"])), stop.text("reason"));
    say!(
        "   {} from {stopped_at} to {} ({stopped_for}): {reason}.",
        stop.text("state"),
        hh_mm(&stop["end"])
    )?;

    let counted = agent.call(
        "get_tag_statistics",
        json!({ "asset_id": line, "tags": ["output"], "start": start, "end": end }),
    )?;
    let output = &counted["statistics"][0];
    let per_second = number(&output["total"]) / number(&timeline["seconds_in_state"]["execute"]);
    let (lost, unit) = (per_second * number(&stop["seconds"]), output.text("unit"));
    say!(
        "   {} {unit}, {:.0} a minute while running. Counter wraps: {}.",
        output["total"],
        per_second * 60.0,
        output["wraps"]
    )?;

    let compared =
        agent.call("find_changes", json!({ "asset_id": line, "start": start, "end": stop["start"] }))?;
    let change = compared.list("changes").first().context("nothing changed before the stop")?;
    for change in compared.list("changes").iter().take(3) {
        let [asset, tag, kind, unit] = ["asset_id", "tag", "kind", "unit"].map(|field| change.text(field));
        let [before, after] = ["baseline", "observed"].map(|field| number(&change[field]));
        say!("   {asset} {tag}: {kind} from {}, {before:.1} to {after:.1} {unit}", hh_mm(&change["onset"]))?;
    }

    let (asset, tag) = (change.text("asset_id"), change.text("tag"));
    let trend = agent.call(
        "get_tag_trend",
        json!({ "asset_id": asset, "tag": tag, "start": start, "end": end, "max_points": 60 }),
    )?;
    say!()?;
    plot::lines(&trend).iter().try_for_each(|line| say!("   {line}"))?;

    say!()?;
    say!("Line 2 stood for {stopped_for} from {stopped_at} ({reason}), which cost about {lost:.0} {unit}.")?;
    let (peak, its_unit) = (&trend["summary"]["max"], trend.text("unit"));
    say!("Before that, {asset}'s {tag} rose from {} on, to {peak} {its_unit}.", hh_mm(&change["onset"]))?;
    say!("That took {} tool calls and {:.1} KB of results.", agent.calls, agent.bytes as f64 / 1000.0)?;
    Ok(())
}
