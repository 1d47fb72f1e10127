"""The service: MQTT link, store, issuing, schedule and metrics."""
