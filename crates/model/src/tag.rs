//! A tag: where its values come from, and what they mean.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Scale, TagIx, Value};

use super::expression::Formula;
use super::{Address, AssetIx, Limits, Node, Unit};
use crate::limits::same_state;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Analog,
    State,
    Counter,
    Text,
}

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::Analog, Kind::State, Kind::Counter, Kind::Text];

    pub fn name(self) -> &'static str {
        ["analog", "state", "counter", "text"][self as usize]
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Kind::Analog | Kind::Counter)
    }
}

/// Where a tag's values come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TagSource {
    /// A variable on an OPC UA server.
    Server {
        /// Empty only in a model that was loaded without a configuration.
        server: Arc<str>,
        address: Address,
    },
    /// A calculated tag. Nothing is stored for it: it is evaluated from other tags whenever it is read.
    Formula(Arc<Formula>),
}

/// Shows the address or the formula, without the name of the server.
impl std::fmt::Display for TagSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            TagSource::Server { address, .. } => address.fmt(f),
            TagSource::Formula(formula) => formula.text.fmt(f),
        }
    }
}

/// How a ByteString becomes a tag's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Decode {
    #[default]
    Base64,
    Text,
}

/// It dereferences to its [`TagSpec`], so those fields can be used directly: `tag.name`, `tag.unit`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tag {
    pub ix: TagIx,
    pub asset: AssetIx,
    pub asset_id: Arc<str>,
    pub source: TagSource,
    pub description: Option<Arc<str>>,
    pub limits: Option<Arc<Limits>>,
    /// The state or text tag that says why this state is what it is.
    pub reason_tag: Option<TagIx>,
    pub spec: Arc<TagSpec>,
    pub(super) limits_fingerprint: u32,
}

impl Deref for Tag {
    type Target = TagSpec;

    fn deref(&self) -> &TagSpec {
        &self.spec
    }
}

impl Tag {
    /// The server that it is collected from, or `None` if it is not collected.
    pub fn server(&self) -> Option<&str> {
        match &self.source {
            TagSource::Server { server, .. } => Some(server),
            TagSource::Formula(_) => None,
        }
    }

    /// Where it is on its server, or `None` if it is not collected.
    pub fn address(&self) -> Option<&Address> {
        match &self.source {
            TagSource::Server { address, .. } => Some(address),
            TagSource::Formula(_) => None,
        }
    }

    /// Its formula, if it is a calculated tag.
    pub fn formula(&self) -> Option<&Formula> {
        match &self.source {
            TagSource::Formula(formula) => Some(formula),
            TagSource::Server { .. } => None,
        }
    }

    /// The tags that it is calculated from, directly or not. A collected tag has none.
    pub fn inputs(&self) -> &[TagIx] {
        self.formula().map_or(&[], |formula| &formula.inputs)
    }

    /// A sentence on why a calculated tag has no value, if its formula does not fit what a server publishes.
    pub fn formula_conflict(&self) -> Option<String> {
        let conflict = self.formula()?.conflict.as_ref()?;
        Some(format!(
            "The formula of {}/{} does not fit what the server publishes, so it has no value: {conflict}. \
             State the units and states of its tags in the model, and `tagbridge check` shows what to correct.",
            self.asset_id, self.name
        ))
    }

    /// Its node id, if the model gives one.
    pub fn node(&self) -> Option<&Node> {
        self.address()?.node()
    }

    /// The other tags that its limits and reasons come from.
    pub fn references(&self) -> impl Iterator<Item = TagIx> + '_ {
        self.limits.iter().flat_map(|limits| limits.references()).chain(self.reason_tag)
    }

    /// A hash of the limits and the abnormal states. It is the same in every run and release, and 0 if there are none.
    pub fn limits_fingerprint(&self) -> u64 {
        self.limits_fingerprint.into()
    }
}

/// The settings that similar tags have in common, which are stored once for all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TagSpec {
    pub name: Arc<str>,
    pub kind: Kind,
    pub unit: Option<Unit>,
    /// The instrument's span in engineering units, low end first.
    pub range: Option<[f64; 2]>,
    pub scale: Option<Scale>,
    /// The code and name of each state, in order of code. Several codes may have the same name.
    pub states: Arc<[(i64, Arc<str>)]>,
    /// Names of states that count as excursions.
    pub abnormal: Arc<[Arc<str>]>,
    /// The names of the states that are stops. If there are none, reports recognise stops by their English names.
    pub stops: Arc<[Arc<str>]>,
    /// The raw count at which a counter returns to 0. It is at most 2^64.
    pub wraps_at: Option<u128>,
    /// See [`crate::field_steps`]. `index` applies to the first array on the way that `field` does not index
    /// itself, and `bit` to the value that the two select.
    pub field: Option<Arc<str>>,
    pub index: Option<u32>,
    pub bit: Option<u8>,
    pub decode: Decode,
    /// If `None`, the server's sampling interval applies.
    pub sampling: Option<Duration>,
    /// In engineering units.
    pub min_change: Option<f64>,
    pub stale_after: Option<Duration>,
    pub integrate: Option<Integrate>,
    /// Tag names whose history this tag takes over.
    pub renamed_from: Arc<[Arc<str>]>,
}

/// A rate's total is its integral over time, counted in `per`.
#[derive(Clone, Debug, PartialEq)]
pub struct Integrate {
    pub per: Duration,
    pub unit: Unit,
}

/// A tag name has up to 64 lower-case letters, digits and `_`.
pub fn is_tag_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

impl TagSpec {
    /// A code's name, or its number if it is not listed. A text value is returned as it is.
    pub fn state_name<'a>(&'a self, value: &'a Value) -> Cow<'a, str> {
        match (value, value.integer()) {
            (Value::Text(text), _) => Cow::Borrowed(text),
            (_, Some(code)) => match self.states.binary_search_by_key(&code, |(code, _)| (*code).into()) {
                Ok(at) => Cow::Borrowed(&self.states[at].1),
                Err(_) => Cow::Owned(code.to_string()),
            },
            (_, None) => Cow::Owned(value.to_string()),
        }
    }

    /// The lowest code with that name.
    pub fn state_code(&self, name: &str) -> Option<i64> {
        self.states.iter().find(|(_, known)| same_state(known, name)).map(|(code, _)| *code)
    }

    /// Each name once, in order of code.
    pub fn state_names(&self) -> Vec<&str> {
        let names: indexmap::IndexSet<&str> = self.states.iter().map(|(_, name)| &**name).collect();
        names.into_iter().collect()
    }

    pub fn is_abnormal(&self, value: &Value) -> bool {
        !self.abnormal.is_empty() && {
            let name = self.state_name(value);
            self.abnormal.iter().any(|abnormal| same_state(abnormal, &name))
        }
    }

    /// Whether the tag is one bit or one field of its node. The node's unit, range and deadband then do not apply to it.
    pub fn is_bit_or_field(&self) -> bool {
        self.bit.is_some() || self.field.is_some()
    }

    /// Whether the two are equal and also spell their units the same, so that one can replace the other.
    pub(super) fn is_written_like(&self, other: &TagSpec) -> bool {
        fn spellings(spec: &TagSpec) -> [Option<&str>; 2] {
            [spec.unit.as_ref(), spec.integrate.as_ref().map(|total| &total.unit)]
                .map(|unit| unit.map(Unit::as_str))
        }
        self == other && spellings(self) == spellings(other)
    }

    /// `min_change` in the node's raw units, for the server's deadband filter.
    pub fn raw_min_change(&self) -> Option<f64> {
        self.min_change.map(|change| self.scale.map_or(change, |scale| change / scale.span(1.0).abs()))
    }
}
