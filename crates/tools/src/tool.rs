//! The trait that every tool implements, and a tool with its types erased.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tagbridge_model::Tag;

use super::access::NAMED_ONLY;
use super::output::to_json;
use super::schema::Object;
use super::{Context, Stores, ToolError, arguments, schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    ReadOnly,
    /// Records something for a person to approve, and never reaches the control system.
    StagedWrite,
    /// Sends data to another firm.
    SendsOut,
}

pub trait Tool {
    const NAME: &'static str;
    const TITLE: &'static str;
    /// The description starts with the tool's risk class, says when not to use the tool, and states its limits.
    const DESCRIPTION: &'static str;
    const RISK: Risk = Risk::ReadOnly;
    /// Doc comments become the schema's descriptions. Its bounds (`range`, `length`) are enforced.
    type Arguments: DeserializeOwned + JsonSchema;
    type Output: Serialize + JsonSchema;

    fn run(context: &mut Context<'_>, arguments: Self::Arguments) -> Result<Self::Output, ToolError>;

    /// Whether the site offers the tool at all. By default, a tool that `tools = ["*"]` does not grant is offered only
    /// if some access rule names it, and every other tool is always offered.
    fn is_offered(stores: &Stores) -> bool {
        !NAMED_ONLY.contains(&Self::NAME) || stores.outbox.has_rule_for(Self::NAME)
    }

    /// Whether this tag's name belongs in the `enum` of the tool's `tag` argument.
    fn takes_tag(_tag: &Tag) -> bool {
        true
    }
}

/// A tool as one caller sees it.
#[derive(Clone, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub risk: Risk,
    pub input_schema: Arc<Object>,
    pub output_schema: Arc<Object>,
}

/// A [`Tool`] with its types erased. Its schemas are generated on first use, because most commands never need them.
pub struct Entry {
    pub name: &'static str,
    title: &'static str,
    description: &'static str,
    pub risk: Risk,
    input_schema: LazyLock<Arc<Object>>,
    output_schema: LazyLock<Arc<Object>>,
    pub(super) is_offered: fn(&Stores) -> bool,
    pub(super) takes_tag: fn(&Tag) -> bool,
    run: fn(&mut Context<'_>, Object) -> Result<Value, ToolError>,
}

impl Entry {
    pub fn of<T: Tool>() -> Entry {
        Entry {
            name: T::NAME,
            title: T::TITLE,
            description: T::DESCRIPTION,
            risk: T::RISK,
            input_schema: LazyLock::new(|| Arc::new(schema::input::<T::Arguments>())),
            output_schema: LazyLock::new(|| Arc::new(schema::output::<T::Output>())),
            is_offered: T::is_offered,
            takes_tag: T::takes_tag,
            run: |context, given| to_json(T::run(context, arguments::typed(given)?)?),
        }
    }

    pub fn input_schema(&self) -> &Arc<Object> {
        &self.input_schema
    }

    pub fn requires(&self, argument: &str) -> bool {
        let required = self.input_schema().get("required").and_then(Value::as_array);
        required.is_some_and(|names| names.iter().any(|name| name == argument))
    }

    /// Describes the tool for one caller. If `tag_names` is not empty, it becomes the `enum` of the `tag` argument.
    pub fn spec(&self, tag_names: Vec<&str>) -> Spec {
        let mut input_schema = self.input_schema().clone();
        if !tag_names.is_empty() {
            Arc::make_mut(&mut input_schema)["properties"]["tag"]["enum"] = tag_names.into();
        }
        Spec {
            name: self.name,
            title: self.title,
            description: self.description,
            risk: self.risk,
            input_schema,
            output_schema: self.output_schema.clone(),
        }
    }

    pub(super) fn run(&self, context: &mut Context<'_>, given: &Value) -> Result<Value, ToolError> {
        (self.run)(context, arguments::checked(self.input_schema(), given)?)
    }
}

/// Checks the arguments and runs the tool, for a caller in this process that wants the tool's own result type.
pub(crate) fn run_typed<T: Tool>(context: &mut Context<'_>, given: &Value) -> Result<T::Output, ToolError> {
    T::run(context, arguments::parse(given)?)
}
