//! `check`, `simulate` and `demo`.

mod check;
mod simulate;
