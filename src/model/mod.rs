//! The tag model.
