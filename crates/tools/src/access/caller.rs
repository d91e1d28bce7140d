//! Who is calling: an agent, and the person for whom it acts.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::TraceId;

const LOCAL: &str = "local";

/// An identity that the gateway has already verified. It holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// As in an access rule: `token:NAME`, `oauth:ID`, `partner:NAME`, `stdio`.
    pub agent: String,
    #[serde(default)]
    pub user: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The OAuth scopes of its token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Never serialised, so that no message from elsewhere can claim it.
    #[serde(skip)]
    local: bool,
}

impl Caller {
    pub fn new(agent: impl Into<String>, user: Option<String>, groups: Vec<String>) -> Caller {
        Caller { agent: agent.into(), user, groups, scopes: Vec::new(), local: false }
    }

    pub fn agent(agent: impl Into<String>) -> Caller {
        Caller::new(agent, None, Vec::new())
    }

    /// A system user at the appliance's command line, who can read the data folder anyway and so needs no rule.
    pub fn local(user: impl Into<String>) -> Caller {
        Caller { local: true, ..Caller::new(LOCAL, Some(user.into()), Vec::new()) }
    }

    pub fn stdio() -> Caller {
        Caller::agent("stdio")
    }

    pub fn token(name: &str) -> Caller {
        Caller::agent(format!("token:{name}"))
    }

    /// Another firm's agent.
    pub fn partner(name: &str) -> Caller {
        Caller::agent(format!("partner:{name}"))
    }

    /// The relay itself, fetching events for its webhook. No token can authenticate as this caller.
    pub fn webhook() -> Caller {
        Caller::agent("relay:webhook")
    }

    /// The relay itself, fetching drafts for the CMMS. No token can authenticate as this caller.
    pub fn cmms() -> Caller {
        Caller::agent("relay:cmms")
    }

    /// The relay itself, fetching history for the archive. No token can authenticate as this caller.
    pub fn archive() -> Caller {
        Caller::agent("relay:archive")
    }

    pub fn is_partner(&self) -> bool {
        self.agent.starts_with("partner:")
    }

    pub fn is_relay(&self) -> bool {
        self.agent.starts_with("relay:")
    }

    pub fn is_local(&self) -> bool {
        self.local
    }

    /// The agent and the user as one key. It stays the same when a token is renewed, so limits and tasks are kept by it.
    pub fn owner(&self) -> String {
        serde_json::json!([self.agent, self.user]).to_string()
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tagbridge_core::text::printable(&self.agent))?;
        self.user.iter().try_for_each(|user| write!(f, " for {}", tagbridge_core::text::printable(user)))
    }
}

/// Who makes a call, and the trace that the call belongs to.
#[derive(Clone, Debug)]
pub struct Origin {
    pub caller: Caller,
    pub trace_id: TraceId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deserialised_caller_is_never_local() {
        let sent = serde_json::to_string(&Caller::local("root")).unwrap();
        for text in [sent.as_str(), r#"{"agent":"local","local":true}"#] {
            assert!(!serde_json::from_str::<Caller>(text).unwrap().is_local());
        }
    }
}
