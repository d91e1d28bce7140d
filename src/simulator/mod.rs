//! A plant to try things on.
