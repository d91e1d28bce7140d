//! Our tasks and errors in A2A's terms. Nothing here names a tool, since a partner cannot call any.

use a2a::{A2AError, Artifact, Message, Part, Role, TaskStatus};
use serde_json::Value;
use tagbridge_tools::access::{Caller, TraceId};
use tagbridge_tools::tasks::{Task, TaskState};
use tagbridge_tools::{Entry, ToolError, ToolErrorKind};

use super::card::HOW_TO_ASK;

/// Reports do not depend on each other, so all of a partner's tasks share one A2A context.
pub(super) fn context_id(caller: &Caller) -> String {
    TraceId::of(&caller.owner()).to_string()
}

fn agent_message(caller: &Caller, parts: Vec<Part>) -> Message {
    Message { context_id: Some(context_id(caller)), ..Message::new(Role::Agent, parts) }
}

/// Removes the sentences that name a tool.
fn without_tools(text: &str) -> String {
    let names_one = |sentence: &&str| Entry::all().iter().any(|tool| sentence.contains(tool.name));
    text.split_inclusive(". ").filter(|sentence| !names_one(sentence)).collect::<String>().trim_end().into()
}

fn artifact(id: &str, mut report: Value) -> Artifact {
    if let Some(left_out) = report.get_mut("left_out") {
        *left_out = "Long lists keep their largest items. Ask about a shorter time, or one asset.".into();
    }
    if let Some(Value::Array(notes)) = report.get_mut("notes") {
        let kept = notes.iter().filter_map(Value::as_str).map(without_tools).filter(|note| !note.is_empty());
        *notes = kept.map(Value::from).collect();
    }
    Artifact {
        artifact_id: format!("{id}-report"),
        name: Some("Condition report".into()),
        description: None,
        parts: vec![Part::data(report).with_media_type("application/json")],
        metadata: None,
        extensions: None,
    }
}

pub(super) fn task(caller: &Caller, Task { id, updated, state, .. }: Task) -> a2a::Task {
    let (state, report, text) = match state {
        TaskState::Working => (a2a::TaskState::Working, None, None),
        TaskState::InputRequired => (a2a::TaskState::InputRequired, None, Some(HOW_TO_ASK.into())),
        TaskState::Completed(report) => {
            (a2a::TaskState::Completed, Some(report).filter(Value::is_object), None)
        }
        TaskState::Failed(why) => (
            a2a::TaskState::Failed,
            None,
            Some(format!("The report could not be made. {}", without_tools(&why))),
        ),
        TaskState::Cancelled => (a2a::TaskState::Canceled, None, None),
    };
    let message = text.map(|text: String| Message {
        task_id: Some(id.clone()),
        ..agent_message(caller, vec![Part::text(text.trim_end())])
    });
    a2a::Task {
        context_id: context_id(caller),
        status: TaskStatus { state, message, timestamp: updated.to_string().parse().ok() },
        artifacts: report.map(|report| vec![artifact(&id, report)]),
        history: None,
        metadata: None,
        id,
    }
}

pub(super) fn error(ToolError { kind, message }: ToolError) -> A2AError {
    match kind {
        ToolErrorKind::Invalid | ToolErrorKind::NotFound => A2AError::invalid_params(without_tools(&message)),
        ToolErrorKind::Forbidden | ToolErrorKind::UnknownTool => {
            A2AError::invalid_request("This is no longer shared with you.")
        }
        ToolErrorKind::Busy { .. } => A2AError::internal(without_tools(&message)),
        ToolErrorKind::Unavailable => A2AError::internal("The site cannot answer now. Try again later."),
    }
}

/// Converts the error of a call that names a task. There, `NotFound` means that the task does not exist.
pub(super) fn task_error(id: &str) -> impl FnOnce(ToolError) -> A2AError {
    move |cause| match cause.kind {
        ToolErrorKind::NotFound => A2AError::task_not_found(&tagbridge_core::text::shortened(id, 80)),
        _ => error(cause),
    }
}
