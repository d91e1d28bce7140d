//! Decides which sites a caller may learn of.
//!
//! A site that grants the caller nothing is hidden from that caller. A site that does not answer is always reported: by
//! name if [`KnownGrants`](crate::link::relay::known_grants::KnownGrants) allows that, and otherwise only in a count.

use bytes::Bytes;
use http::Method;
use tagbridge_core::text::backticked;
use tagbridge_tools::{ToolError, ToolErrorKind};

use super::Fleet;
use crate::link::LinkError;
use crate::serve::rest::{GRANTS_PATH, Grants};

/// The tools that a site grants the caller. It is `None` if the site is online but does not say, because it is busy or
/// runs an older release.
pub(super) type GrantedTools = Result<Option<Vec<String>>, LinkError>;

pub(super) struct VisibleSites {
    pub named: Vec<(String, GrantedTools)>,
    /// How many further sites could not say what they grant.
    pub unnamed: usize,
}

/// Returns the sentence that tells the caller how many unnamed sites did not answer.
pub(super) fn unnamed_sites(count: usize) -> String {
    match count {
        1 => "1 site that may or may not grant you anything did not answer. Try again later.".into(),
        _ => format!("{count} sites that may or may not grant you anything did not answer. Try again later."),
    }
}

impl Fleet {
    pub(super) fn note_grant(&self, site: &str, grants_anything: bool) {
        self.sites.known_grants.note(&self.origin.caller, site, grants_anything);
    }

    pub(super) fn may_name(&self, site: &str) -> bool {
        self.sites.known_grants.may_name(&self.origin.caller, site)
    }

    pub(super) async fn granted_tools(&self, site: &str) -> GrantedTools {
        let response = self.send(site, self.request(Method::GET, GRANTS_PATH), Bytes::new()).await?;
        let tools = serde_json::from_slice::<Grants>(response.body()).ok().map(|grants| grants.tools);
        Ok(tools.inspect(|tools| self.note_grant(site, !tools.is_empty())))
    }

    pub(super) async fn visible_sites(&self) -> VisibleSites {
        let mut sites = self.ask_every_site(|site| async move { self.granted_tools(&site).await }).await;
        sites.retain(|(_, granted)| !matches!(granted, Ok(Some(tools)) if tools.is_empty()));
        let (named, unnamed): (Vec<_>, Vec<_>) = sites.into_iter().partition(|(site, _)| self.may_name(site));
        VisibleSites { named, unnamed: unnamed.len() }
    }

    /// Call this when a site has refused a call. See [`Fleet::hide_unless_visible`].
    pub(super) async fn hide_after_refusal(&self, site: &str) -> Result<(), ToolError> {
        // The site's rules may have changed since it last reported its grants, so ask again. `granted_tools` records
        // the answer.
        self.granted_tools(site).await.ok();
        self.hide_unless_visible(site).await
    }

    /// Call this when a call to a site has failed. If the caller may not learn of the site, this returns the same error
    /// as for a site that does not exist.
    pub(super) async fn hide_unless_visible(&self, site: &str) -> Result<(), ToolError> {
        if self.sites.known_grants.last_answer(&self.origin.caller, site) == Some(true) {
            return Ok(());
        }
        let visible = self.visible_sites().await;
        if self.may_name(site) { Ok(()) } else { Err(visible.no_such_site(site)) }
    }
}

impl VisibleSites {
    pub fn no_such_site(&self, typed: &str) -> ToolError {
        // Site names match in any letter case. One spelling here keeps the case from showing that a hidden site exists.
        let (typed_name, names) =
            (backticked(&typed.to_lowercase()), self.named.iter().map(|(site, _)| &**site));
        if self.unnamed == 0 {
            let problem = format!("There is no site {typed_name}");
            return ToolError::with_choices(ToolErrorKind::NotFound, problem, typed, names);
        }
        // The site may be one of those that did not answer, so the error must not say that it does not exist.
        let problem = format!("There is no site {typed_name} among those that answered");
        let error = ToolError::with_choices(ToolErrorKind::Unavailable, problem, typed, names);
        ToolError { message: format!("{} {}", error.message, unnamed_sites(self.unnamed)), ..error }
    }
}
