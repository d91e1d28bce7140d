//! Units, man pages and metrics.
