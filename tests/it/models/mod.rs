//! Checking, simulating and the demo.
