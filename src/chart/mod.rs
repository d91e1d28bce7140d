//! Draws a trend.
