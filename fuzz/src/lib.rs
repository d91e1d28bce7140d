//! The product's parsers, compiled from its own files. The whole crate would take far longer to instrument.

#![allow(dead_code, unused_imports, reason = "the modules that call the rest are left out")]

pub use product::*;

#[path = "../../src"]
mod product {
    pub mod config;
    pub mod model;
    pub mod series;
    pub mod sheet;
    pub mod source;
    pub mod text;

    pub mod link {
        pub mod wire;
    }

    pub mod exchange {
        mod layout;
        mod read;
        mod times;
        mod values;

        pub use read::{Entry, HistoryFile, Request};
        pub use times::Occurrence;
    }

    pub mod modelling {
        mod draft;
        mod edit;
        mod export;
        mod formats;
        mod import;
        mod isa;
        mod join;
        mod keys;
        mod merge;
        mod names;
        mod notes;
        mod outline;
        mod space;
        mod template;
        mod tree;
        mod types;
        mod write;

        pub use formats::Hints;
        pub use import::{Destination, import_files};
    }

    pub mod tools {
        pub mod times;
    }
}
