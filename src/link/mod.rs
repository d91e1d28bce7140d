//! Carries an HTTP exchange over MQTT.
