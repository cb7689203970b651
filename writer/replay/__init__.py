"""Deriving stored messages again, from Kafka or from their raw rows."""
