"""The way into Kafka for networks that block MQTT."""
