"""The ways into Kafka: MQTT and HTTP."""
