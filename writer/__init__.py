"""From Kafka records to rows: mappings, storage, replay and retention."""
