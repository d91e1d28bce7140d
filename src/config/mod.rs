//! The configuration files.
