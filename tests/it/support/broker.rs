//! Mosquitto and the relay.
