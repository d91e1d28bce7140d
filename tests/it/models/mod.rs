//! `check`, `simulate` and `demo`.

mod check;
mod demo;
mod simulate;
