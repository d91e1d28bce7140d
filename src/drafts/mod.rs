//! Work-request drafts that wait for a person.
