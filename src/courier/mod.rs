//! The relay's deliveries to the firm's webhook and maintenance system.
