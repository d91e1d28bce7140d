//! The doors onto the tools.
