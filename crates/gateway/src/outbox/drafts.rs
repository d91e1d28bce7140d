//! Creates a draft's record in another system exactly once, and later reads what a person has decided.

use serde_json::Value;
use tagbridge_model::config::{DraftRequests, FindRequest, StatusRequest};
use tagbridge_tools::outbox::drafts::Decision;
use tagbridge_tools::outbox::{Delivery, Receipt};

use super::endpoint::{Failure, read_json, send};
use super::system::{SystemClient, records, required, text_field};

const UNUSED_DRAFT_ID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) async fn deliver(
    system: &SystemClient,
    requests: &DraftRequests,
    site: &str,
    item: &Delivery,
) -> Result<Receipt, Failure> {
    let mut values = item.body.as_object().cloned().unwrap_or_default();
    if let Some(Value::Object(own_fields)) = values.shift_remove("fields") {
        values.extend(own_fields);
    }
    // The site's name comes from the link, whose key authenticates it. The draft's own `site` field is not trusted.
    values.insert("site".into(), site.into());
    match (&item.reference, &requests.status) {
        (None, _) => create(system, requests, values.into(), item).await,
        (Some(reference), Some(status)) => {
            values.insert("reference".into(), reference.as_str().into());
            let answer = system.look_up(&status.request, &values.into(), item.trace_id).await?;
            Ok(Receipt::Status(decision(status, &answer)?))
        }
        (Some(_), None) => Ok(Receipt::Status(None)),
    }
}

async fn create(
    system: &SystemClient,
    requests: &DraftRequests,
    draft: Value,
    item: &Delivery,
) -> Result<Receipt, Failure> {
    if let Some(find) = &requests.find
        && let reference @ Some(_) = find_earlier(system, find, &draft, item).await?
    {
        return Ok(Receipt::Delivered { reference });
    }
    let value = |name: &str, value: &Value| {
        if requests.is_lenient { Ok(value.clone()) } else { required(name, value) }
    };
    let url = system.url(&requests.create, &draft)?;
    let body =
        requests.create.body.as_ref().map(|body| body.fill(&draft, value)).transpose()?.unwrap_or(draft);
    let request = system.request(url, Some(body), item.trace_id).await?.header("idempotency-key", &item.id);
    let reference = read_json(send(request).await?).await.and_then(|answer| {
        let reference = text_field(&answer, &requests.reference);
        reference.ok_or_else(|| Failure::new("its answer has no id for the new record", answer))
    });
    // A proxy's sign-in page also answers 200. The next attempt finds the record if it was created after all.
    let reference = reference.map_err(|failure| Failure { may_take_effect: true, ..failure });
    let reference = if requests.is_lenient { reference.ok() } else { Some(reference?) };
    Ok(Receipt::Delivered { reference })
}

/// Returns the system's id for the record that an earlier attempt created, if there is one.
async fn find_earlier(
    system: &SystemClient,
    find: &FindRequest,
    draft: &Value,
    item: &Delivery,
) -> Result<Option<String>, Failure> {
    let answer = system.look_up(&find.request, draft, item.trace_id).await?;
    match records(&answer, &find.records)? {
        [] => Ok(None),
        [record] => {
            // A system that ignores the filter and has one record gives that record for any draft id.
            let mut unused = draft.clone();
            unused["draft_id"] = UNUSED_DRAFT_ID.into();
            let answer = system.look_up(&find.request, &unused, item.trace_id).await?;
            if !records(&answer, &find.records)?.is_empty() {
                return Err(Failure::new("`find` gave a record for a draft that does not exist", answer));
            }
            let reference = text_field(record, &find.reference);
            reference.map(Some).ok_or_else(|| Failure::new("the record that `find` gave has no id", record))
        }
        // A system that ignores the filter returns all records. Taking the first would lose the draft.
        _ => Err(Failure::new("`find` gave several records for one draft", answer)),
    }
}

fn decision(status: &StatusRequest, answer: &Value) -> Result<Option<Decision>, Failure> {
    let system_state = text_field(answer, &status.state)
        .ok_or_else(|| Failure::new("its answer has no state for the record", answer))?;
    let is_among =
        |states: &[String]| states.iter().any(|state| tagbridge_model::same_state(state, &system_state));
    let (is_error, is_declined) = (is_among(&status.in_error), is_among(&status.declined));
    let is_released = is_among(&status.released) && !is_error && !is_declined;
    let text = |path: &Option<_>| text_field(answer, path.as_ref()?);
    let at = text(&status.at).and_then(|text| text.parse::<jiff::Timestamp>().ok()).map(Into::into);
    Ok((is_released || is_declined || is_error).then(|| Decision {
        is_released,
        is_error,
        by: text(&status.by),
        at,
        system_state,
    }))
}
