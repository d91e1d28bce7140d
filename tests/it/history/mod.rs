//! The store, through crashes, damage and wrong clocks.
