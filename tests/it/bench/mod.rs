//! The integrator's bench, and history files.
