//! The integrator's bench: import, export, verify and diff.
