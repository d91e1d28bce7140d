//! Handles a call with `site = "*"`. It asks all sites at once, and reports each site that returns no rows.

use http::StatusCode;
use serde_json::{Value, json};
use tagbridge_core::text::{backticked, shortened};
use tagbridge_tools::{
    Completeness, Entry, NO_SUCH_ASSET, ToolError, ToolErrorKind, bad_cursor, checked_arguments,
    relative_time_after, time_cursor,
};

use super::merge::{self, MergeRule};
use super::visibility::unnamed_sites;
use super::{Fleet, JsonObject};
use crate::link::LinkError;

/// To rank a page of rows, each site must return as many rows as that page and all earlier pages hold. Paging therefore
/// stops at this many.
const MAX_ROWS: usize = 2000;

enum SiteOutcome {
    Answered(JsonObject),
    /// The site has no such asset or type, so the question does not concern it.
    NoMatch(String),
    /// The site may have rows, but gave none.
    Failed(ToolError),
    GrantsNothing,
}

impl Fleet {
    pub(super) async fn call_every_site(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<Value, ToolError> {
        let (Some(rule), Some(entry)) = (merge::rule_for(tool), Entry::named(tool)) else {
            let tools = merge::RULES.each_ref().map(|rule| rule.tool).join(", ");
            return Err(ToolError::invalid(format!(
                "{} needs one `site`. Only these take *: {tools}.",
                backticked(tool)
            )));
        };
        let mut arguments = checked_arguments(entry.input_schema(), &arguments.into())?;
        let (first_page_millis, skipped) = resume(&mut arguments, jiff::Timestamp::now().as_millisecond())?;
        let wanted = skipped + rule.page;

        let (mut answers, mut unmatched, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (site, outcome) in
            self.ask_every_site(|site| self.fetch_rows(site, rule, &arguments, wanted)).await
        {
            match outcome {
                Ok(SiteOutcome::Answered(answer)) => answers.push((site, answer)),
                Ok(SiteOutcome::NoMatch(message)) => unmatched.push((site, message)),
                Ok(SiteOutcome::Failed(error)) => missing.push((site, error)),
                Ok(SiteOutcome::GrantsNothing) => {}
                Err(why) => missing.push((site, ToolError::new(ToolErrorKind::Unavailable, why.to_string()))),
            }
        }
        let unnamed = missing.extract_if(.., |(site, _)| !self.may_name(site)).count();
        if answers.is_empty() {
            return Err(nothing_answered(&unmatched, &missing, unnamed));
        }
        let mut completeness = Completeness::default();
        let (mut result, has_more) = merge::merge(rule, &arguments, answers, skipped, &mut completeness)?;
        match has_more {
            true if wanted < MAX_ROWS => {
                completeness.continue_at(format!("{first_page_millis}.{wanted}"), "More rows")
            }
            true => completeness
                .leave_out(format!("Rows past the first {MAX_ROWS}: narrow the call, or ask one site.")),
            false => {}
        }
        if !missing.is_empty() {
            completeness.leave_out("All rows and totals of the sites in `sites_missing`.");
        }
        if unnamed > 0 {
            completeness.leave_out(unnamed_sites(unnamed));
        }
        let reason = |(site, error): &(String, ToolError)| json!({ "site": site, "reason": shortened(&error.message, 200) });
        result.insert("sites_missing".into(), missing.iter().map(reason).collect());
        if !unmatched.is_empty() {
            result.insert(
                "sites_without_such_assets".into(),
                unmatched.into_iter().map(|(site, _)| site).collect(),
            );
        }
        result.extend(rmcp::model::object(json!(completeness)));
        Ok(result.into())
    }

    /// Follows the site's cursor until it has given `wanted` rows or has no more.
    async fn fetch_rows(
        &self,
        site: String,
        rule: &MergeRule,
        arguments: &JsonObject,
        wanted: usize,
    ) -> Result<SiteOutcome, LinkError> {
        let (path, mut arguments) = (format!("/api/tools/{}", rule.tool), Value::Object(arguments.clone()));
        let mut rows = Vec::new();
        loop {
            let (status, body) = self.post(&site, &path, &arguments).await?;
            if !status.is_success() {
                return Ok(self.classify_error(&site, status, &body["error"]).await);
            }
            self.note_grant(&site, true);
            let Value::Object(mut answer) = body else { return Err(LinkError::Unreadable) };
            let Some(Value::Array(page)) = answer.shift_remove(rule.rows) else {
                return Err(LinkError::Unreadable);
            };
            let is_empty = page.is_empty();
            rows.extend(page);
            match answer.get("cursor") {
                Some(cursor) if rows.len() < wanted && !is_empty => arguments["cursor"] = cursor.clone(),
                _ => {
                    answer.insert(rule.rows.into(), rows.into());
                    return Ok(SiteOutcome::Answered(answer));
                }
            }
        }
    }

    async fn classify_error(&self, site: &str, status: StatusCode, error: &Value) -> SiteOutcome {
        let message = error["message"].as_str().unwrap_or("its answer could not be read");
        let may_grant_nothing = status == StatusCode::FORBIDDEN || error["code"] == "unknown_tool";
        // A site looks at a call's arguments only once a rule has granted the call.
        if matches!(error["code"].as_str(), Some("not_found" | "invalid")) {
            self.note_grant(site, true);
        }
        if may_grant_nothing && self.granted_tools(site).await.is_ok_and(|tools| tools == Some(Vec::new())) {
            return SiteOutcome::GrantsNothing;
        }
        let (kind, message) = match error["code"].as_str() {
            Some("not_found") if message.starts_with(NO_SUCH_ASSET) => {
                return SiteOutcome::NoMatch(message.into());
            }
            Some("unknown_tool") => {
                (ToolErrorKind::Unavailable, "it runs an older release, which lacks this tool")
            }
            Some("not_found" | "invalid") => (ToolErrorKind::Invalid, message),
            Some("forbidden") => (ToolErrorKind::Forbidden, message),
            _ => (ToolErrorKind::Unavailable, message),
        };
        SiteOutcome::Failed(ToolError::new(kind, message))
    }
}

/// Takes the cursor out of the arguments, and returns the time of the first page and the number of rows listed so far.
/// It moves a relative `start` or `end` back by the time since the first page. Otherwise a window such as `-8h` would move
/// between pages, and rows would be skipped. The times stay relative, because each site has its own clock and zone.
fn resume(arguments: &mut JsonObject, now_millis: i64) -> Result<(i64, usize), ToolError> {
    let Some(cursor) = arguments.shift_remove("cursor") else { return Ok((now_millis, 0)) };
    let (first_page_millis, skipped) = time_cursor(cursor.as_str().unwrap_or_default())?;
    if first_page_millis < 0 || skipped >= MAX_ROWS {
        return Err(bad_cursor());
    }
    let elapsed_millis = (now_millis - first_page_millis).max(0);
    for (_, time) in arguments.iter_mut().filter(|(name, _)| matches!(name.as_str(), "start" | "end")) {
        if let Some(moved) = time.as_str().and_then(|text| relative_time_after(text, elapsed_millis)) {
            *time = moved.into();
        }
    }
    Ok((first_page_millis, skipped))
}

/// Builds the error for a call that no site answered. An empty result would wrongly suggest that there are no rows.
/// Mistakes that the caller can correct are listed first.
fn nothing_answered(
    unmatched: &[(String, String)],
    missing: &[(String, ToolError)],
    unnamed: usize,
) -> ToolError {
    const MAX_NAMED: usize = 5;
    let unmatched = unmatched.iter().map(|(site, message)| (site, ToolErrorKind::NotFound, message));
    let mut reasons: Vec<_> =
        missing.iter().map(|(site, error)| (site, error.kind, &error.message)).chain(unmatched).collect();
    reasons.sort_by_key(|(_, kind, _)| (*kind != ToolErrorKind::Invalid, *kind != ToolErrorKind::NotFound));
    let Some((_, kind, _)) = reasons.first() else {
        return match unnamed {
            0 => ToolError::new(ToolErrorKind::Forbidden, "No site grants this caller anything."),
            _ => ToolError::new(
                ToolErrorKind::Unavailable,
                format!("No site answered. {}", unnamed_sites(unnamed)),
            ),
        };
    };
    let mut sites_by_message = indexmap::IndexMap::<&str, Vec<&str>>::new();
    reasons.iter().for_each(|(site, _, message)| sites_by_message.entry(message).or_default().push(site));
    let lines = sites_by_message
        .iter()
        .take(MAX_NAMED)
        .map(|(message, sites)| format!("\n{}: {message}", sites.join(", ")));
    let others = sites_by_message.values().skip(MAX_NAMED).map(Vec::len).sum::<usize>();
    let others =
        if others > 0 { format!("\n{others} more sites gave other reasons.") } else { String::new() };
    let unnamed = if unnamed > 0 { format!("\n{}", unnamed_sites(unnamed)) } else { String::new() };
    ToolError::new(*kind, format!("No site answered.{}{others}{unnamed}", lines.collect::<String>()))
}
