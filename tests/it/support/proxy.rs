//! A TCP proxy that a test can cut, stall or corrupt.
