//! The service, its commands and the tools that describe the plant.
