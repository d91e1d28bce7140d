//! Stores samples, and reads a window back.
