//! History as files that people bring and take away.
