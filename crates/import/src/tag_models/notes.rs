//! An import's report: all that it left out, could not match, or kept.

use serde::Serialize;

/// The message for the deadband with which another system filters a value.
pub const DEADBANDS: &str = "deadbands; set `min_change` to have one";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// The files and the model disagree, and somebody must choose.
    Conflict,
    LeftOut,
    Unmatched,
    Note,
}

/// One message, with all the tags, files or rows that it applies to.
#[derive(Debug, Serialize)]
pub struct Note {
    pub topic: Topic,
    pub message: String,
    pub subjects: Vec<String>,
}

impl Note {
    /// Lists up to `most` subjects, and says how many more there are.
    pub fn some_subjects(&self, most: usize) -> String {
        let mut shown: Vec<_> = self.subjects.iter().take(most).cloned().collect();
        if self.subjects.len() > most {
            shown.push(format!("and {} more", self.subjects.len() - most));
        }
        shown.join("; ")
    }
}

#[derive(Debug, Default)]
pub struct Notes(indexmap::IndexMap<(Topic, String), Vec<String>>);

impl Notes {
    pub fn add(&mut self, topic: Topic, message: &str, subject: impl Into<String>) {
        self.0.entry((topic, message.to_owned())).or_default().push(subject.into());
    }

    /// Reports that `subject` was not imported.
    pub fn left_out(&mut self, reason: &str, subject: impl Into<String>) {
        self.add(Topic::LeftOut, reason, subject);
    }

    pub fn into_list(self) -> Vec<Note> {
        let notes = self.0.into_iter().map(|((topic, message), subjects)| Note { topic, message, subjects });
        let mut notes: Vec<_> = notes.collect();
        notes.sort_by_key(|note| note.topic);
        notes
    }
}
