//! TOML files, and the mistakes in them.
