//! Reads one page of an asset's records, over as many of the system's own pages as that takes.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tagbridge_model::config::RecordsRequest;
use tagbridge_tools::outbox::{Delivery, Receipt, RecordsAnswer, RecordsQuery};

use super::endpoint::{Failure, fetch_json};
use super::system::{SystemClient, field, records, text_field};

/// How many of the system's pages are read for one call.
const MAX_PAGES: usize = 60;
const MAX_LIMIT: usize = 100;

pub(super) async fn read(
    system: &SystemClient,
    request: &RecordsRequest,
    site: &str,
    item: &Delivery,
) -> Result<Receipt, Failure> {
    let query = RecordsQuery::deserialize(&item.body)
        .map_err(|cause| Failure::new("the query could not be read", cause))?;
    let (mut values, limit) = (Value::Object(query.values), query.limit.min(MAX_LIMIT));
    values["site"] = site.into();
    // A system that takes no offset is read from its first record.
    let takes_offset = request.request.uses("offset");
    let mut position = if takes_offset { query.offset } else { 0 };
    // One record more than the limit shows whether there are more.
    let end = query.offset.saturating_add(limit + 1);
    let (mut found, mut link, mut previous) = (Vec::new(), None, Value::Null);
    for _ in 0..MAX_PAGES {
        (values["offset"], values["limit"]) = (position.into(), (end - position).into());
        let answer = match &link {
            Some(url) => fetch_json(system.request(url::Url::clone(url), None, item.trace_id).await?).await?,
            None => system.look_up(&request.request, &values, item.trace_id).await?,
        };
        let page = records(&answer, &request.records)?;
        if page.first() == Some(&previous) {
            return Err(Failure::new("it gave the same page twice", "check the request's paging"));
        }
        for record in page.iter().take(end - position).skip(query.offset.saturating_sub(position)) {
            found.push(chosen_fields(request, record)?);
        }
        (position, previous) = (position + page.len(), page.first().cloned().unwrap_or_default());
        let next = request
            .next_link
            .as_ref()
            .and_then(|path| path.find(&answer)?.as_str())
            .filter(|next| !next.is_empty());
        let is_last =
            if request.next_link.is_some() { next.is_none() } else { page.is_empty() || !takes_offset };
        if is_last || position >= end {
            let has_more = found.len() > limit;
            found.truncate(limit);
            let answer = RecordsAnswer { system: system.settings.name.clone(), records: found, has_more };
            return Ok(Receipt::Answered(json!(answer)));
        }
        let current = link.map_or_else(|| system.url(&request.request, &values), Ok)?;
        link = next.map(|next| system.link(&current, next)).transpose()?;
    }
    Err(Failure::new(format!("its records take more than {MAX_PAGES} pages"), "ask it for larger pages"))
}

fn chosen_fields(request: &RecordsRequest, record: &Value) -> Result<Map<String, Value>, Failure> {
    if request.fields.iter().all(|(_, path)| text_field(record, path).is_none()) {
        return Err(Failure::new("its records have none of the expected fields", record));
    }
    Ok(request
        .fields
        .iter()
        .map(|(name, path)| (name.clone(), field(record, path).unwrap_or_default()))
        .collect())
}
