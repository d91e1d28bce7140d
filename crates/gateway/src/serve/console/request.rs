//! One request for a page: the caller, the query parameters, and the tools as that caller may use them.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use tagbridge_tools::access::{Caller, TraceId};
use tagbridge_tools::{Origin, Tool, ToolError, Toolbox};
use url::form_urlencoded;

use super::Console;
use super::window::PageWindow;

pub struct PageRequest {
    console: Arc<Console>,
    /// The path of the page. For the refresh of a live part, it is the path of the page that contains the part.
    pub path: String,
    /// All the calls for one page share a trace id.
    pub origin: Origin,
    /// The window in the `start` and `end` parameters, or a message that says what is wrong with them.
    pub window: Result<PageWindow, String>,
    /// The query parameters in order, because a name may be repeated. Those with empty values are left out.
    parameters: Vec<(String, String)>,
    is_refresh: bool,
}

/// Builds a URL from a path and query parameters. Parameters with an empty value are left out.
pub fn link<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

impl PageRequest {
    pub(super) fn new(console: Arc<Console>, caller: Caller, uri: &http::Uri) -> PageRequest {
        let query = uri.query().unwrap_or_default();
        let given = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.trim().is_empty());
        let parameters: Vec<_> =
            given.map(|(name, value)| (name.into_owned(), value.trim().to_owned())).collect();
        let named: IndexMap<_, _> = parameters.iter().map(|(name, value)| (&**name, &**value)).collect();
        let window =
            PageWindow::parse(&console.toolbox, named.get("start").copied(), named.get("end").copied());
        PageRequest {
            console,
            path: uri.path().into(),
            origin: Origin { caller, trace_id: TraceId::new() },
            window,
            parameters,
            is_refresh: false,
        }
    }

    /// Marks the request as an automatic refresh, whose calls may share audit records with earlier refreshes.
    pub(super) fn into_refresh(self, page_path: &str) -> PageRequest {
        PageRequest { path: page_path.into(), is_refresh: true, ..self }
    }

    pub fn site(&self) -> &str {
        &self.console.site
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.console.toolbox
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters().filter(|(given, _)| *given == name).last().map(|(_, value)| value)
    }

    /// A link with all of this request's parameters, except for `changes`. An empty value removes a parameter.
    pub fn link_with(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let kept = self.parameters().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        link(path, kept.chain(changes.iter().copied()))
    }

    /// Does the same as `link_with`, for a link to this page.
    pub fn self_link(&self, changes: &[(&str, &str)]) -> String {
        self.link_with(&self.path, changes)
    }

    /// A link to another page that keeps this request's window.
    pub fn link_in_window(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let window =
            self.parameters().filter(|(name, _)| self.window.is_ok() && matches!(*name, "start" | "end"));
        link(path, parameters.iter().copied().chain(window))
    }

    pub fn may_call(&self, tool: &str) -> bool {
        self.toolbox().grants(&self.origin.caller, tool)
    }

    /// Calls a tool as the signed-in caller. Arguments that are null are left out.
    pub fn call<T: Tool>(&self, mut arguments: Value) -> Result<T::Output, ToolError> {
        if let Some(named) = arguments.as_object_mut() {
            named.retain(|_, value| !value.is_null());
        }
        match self.is_refresh {
            true => self.toolbox().call_repeated::<T>(&self.console.refreshes, &self.origin, &arguments),
            false => self.toolbox().call_typed::<T>(&self.origin, &arguments),
        }
    }

    /// Calls a tool for an optional part of a page. Returns `None` if the caller may not use the tool.
    pub fn call_if_allowed<T: Tool>(&self, arguments: Value) -> Option<Result<T::Output, ToolError>> {
        self.may_call(T::NAME).then(|| self.call::<T>(arguments))
    }
}
