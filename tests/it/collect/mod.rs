//! Collection from real servers.
