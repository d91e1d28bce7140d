//! Reads and writes the files of other products: instrument lists, controller exports and history files.

pub mod history_files;
pub mod sheet;
pub mod tag_models;
