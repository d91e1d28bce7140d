//! Who may read what, and the record of it.
