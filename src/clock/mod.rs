//! The time that the appliance believes.
