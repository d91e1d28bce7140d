//! Builds requests to a CMMS, MES or ERP from their templates, and reads values from the answers.

use http::header::{ACCEPT, COOKIE, SET_COOKIE};
use http::{HeaderName, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::RequestBuilder;
use serde_json::Value;
use tagbridge_core::text::shortened;
use tagbridge_model::config::{FieldPath, RequestTemplate, System};
use tagbridge_tools::access::TraceId;
use url::Url;

use super::endpoint::{Endpoint, Failure, fetch_json, send};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'$');
const MAX_TEXT_CHARS: usize = 500;

pub(super) struct SystemClient {
    pub settings: System,
    pub endpoint: Endpoint,
}

impl SystemClient {
    pub fn new(settings: &System) -> anyhow::Result<SystemClient> {
        Ok(SystemClient { settings: settings.clone(), endpoint: Endpoint::new(&settings.to)? })
    }

    /// Makes a request that changes nothing, and parses its answer.
    pub async fn look_up(
        &self,
        template: &RequestTemplate,
        values: &Value,
        trace_id: TraceId,
    ) -> Result<Value, Failure> {
        let body = template.body.as_ref().map(|body| body.fill(values, required)).transpose()?;
        fetch_json(self.request(self.url(template, values)?, body, trace_id).await?).await
    }

    /// A POST if there is a body, and otherwise a GET.
    pub async fn request(
        &self,
        url: Url,
        body: Option<Value>,
        trace_id: TraceId,
    ) -> Result<RequestBuilder, Failure> {
        let Some(body) = body else { return Ok(self.with_headers(Method::GET, url, trace_id)) };
        let request = self.with_headers(Method::POST, url.clone(), trace_id).json(&body);
        match &self.settings.csrf_header {
            Some(header) => self.add_csrf_token(request, header, url, trace_id).await,
            None => Ok(request),
        }
    }

    fn with_headers(&self, method: Method, url: Url, trace_id: TraceId) -> RequestBuilder {
        let request = self.endpoint.request(method, url, trace_id);
        request.header(ACCEPT, "application/json").headers(self.settings.headers.clone())
    }

    /// Fetches a token from the folder above `url`, which for OData is the service's root. The token is valid only
    /// together with the session cookies of that answer.
    async fn add_csrf_token(
        &self,
        request: RequestBuilder,
        header: &HeaderName,
        url: Url,
        trace_id: TraceId,
    ) -> Result<RequestBuilder, Failure> {
        let mut root = url.join("./").unwrap_or_else(|_| url.clone());
        root.set_query(self.endpoint.url.query());
        let answer = send(self.with_headers(Method::GET, root, trace_id).header(header, "Fetch")).await?;
        let token =
            answer.headers().get(header).ok_or_else(|| Failure::new("it gave no CSRF token", header))?;
        let cookies = answer.headers().get_all(SET_COOKIE).iter();
        let cookies: Vec<&str> =
            cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()).collect();
        Ok(request.header(header, token).header(COOKIE, cookies.join("; ")))
    }

    pub fn url(&self, template: &RequestTemplate, values: &Value) -> Result<Url, Failure> {
        let base = &self.endpoint.url;
        let mut url = base.clone();
        if let Some(path) = &template.path {
            let path =
                path.fill(values, |name, value| url_text(name, value).map(|text| escape(&text).into()))?;
            let path = plain_text(&path);
            url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), path.trim_start_matches('/')));
        }
        if let Some(query) = &template.query {
            let query = query.fill(values, |name, value| url_text(name, value).map(Value::from))?;
            let mut pairs = Vec::from_iter(base.query().map(String::from));
            for (name, value) in query.as_object().into_iter().flatten() {
                // A list repeats its parameter, as in `state=open&state=held`.
                for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                    pairs.push(format!("{}={}", escape(name), escape(&plain_text(item))));
                }
            }
            url.set_query(Some(&pairs.join("&")));
        }
        Ok(url)
    }

    /// A link from an answer is followed only if it lies below the configured URL.
    pub fn link(&self, from: &Url, link: &str) -> Result<Url, Failure> {
        let base = &self.endpoint.url;
        let is_below = |url: &Url| {
            url.origin() == base.origin()
                && url.path().starts_with(&format!("{}/", base.path().trim_end_matches('/')))
        };
        from.join(link)
            .ok()
            .filter(is_below)
            .ok_or_else(|| Failure::new("its link to the next page leads elsewhere", link))
    }
}

/// Rejects a missing asset property. A request without it would ask about all assets, or about none.
pub(super) fn required(name: &str, value: &Value) -> Result<Value, Failure> {
    match (value, name.strip_prefix("properties.")) {
        (Value::Null, Some(property)) => {
            Err(Failure::rejection(format!("the asset has no property `{property}` in the tag model")))
        }
        _ => Ok(value.clone()),
    }
}

/// Returns a value as text for a URL. Filter languages escape quotes in different ways, so a value with a quote is
/// refused, and can never change a filter's meaning.
fn url_text(name: &str, value: &Value) -> Result<String, Failure> {
    let text = plain_text(&required(name, value)?);
    let is_unsafe = text.contains(|c: char| matches!(c, '"' | '\'' | '\\') || c.is_control());
    if is_unsafe || text.trim_matches(['.', ' ']).is_empty() {
        return Err(Failure::rejection(format!(
            "{{{name}}} is empty or holds a quote, so it cannot go into a URL"
        )));
    }
    Ok(text)
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Returns a field of an answer as a number, a boolean or shortened text. OData's and Tryton's own date formats become
/// RFC 3339.
pub(super) fn field(answer: &Value, path: &FieldPath) -> Option<Value> {
    Some(match path.find(answer)? {
        simple @ (Value::Number(_) | Value::Bool(_)) => simple.clone(),
        other => {
            let text = tryton_text(other).unwrap_or_else(|| plain_text(other));
            odata_time(&text)
                .map_or_else(|| shortened(&text, MAX_TEXT_CHARS).into_owned(), |time| time.to_string())
                .into()
        }
    })
}

pub(super) fn text_field(answer: &Value, path: &FieldPath) -> Option<String> {
    field(answer, path).map(|value| plain_text(&value)).filter(|text| !text.is_empty())
}

/// Tryton writes dates, UTC times and decimals as objects with a `__class__`.
fn tryton_text(value: &Value) -> Option<String> {
    let part = |name: &str| value[name].as_u64();
    let date = || Some(format!("{:04}-{:02}-{:02}", part("year")?, part("month")?, part("day")?));
    match value["__class__"].as_str()? {
        "date" => date(),
        "datetime" => {
            Some(format!("{}T{:02}:{:02}:{:02}Z", date()?, part("hour")?, part("minute")?, part("second")?))
        }
        "Decimal" => value["decimal"].as_str().map(String::from),
        _ => None,
    }
}

fn odata_time(text: &str) -> Option<jiff::Timestamp> {
    let millis = text.strip_prefix("/Date(")?.strip_suffix(")/")?;
    jiff::Timestamp::from_millisecond(millis.trim_end_matches("+0000").parse().ok()?).ok()
}

/// The list of records in an answer. An answer without one is an error, and never "no records".
pub(super) fn records<'a>(answer: &'a Value, path: &FieldPath) -> Result<&'a [Value], Failure> {
    let list = path.find(answer).and_then(Value::as_array).filter(|list| list.iter().all(Value::is_object));
    list.map(Vec::as_slice)
        .ok_or_else(|| Failure::new("its answer has no list of records where one is expected", answer))
}
