//! The tools' arithmetic.
