"""Kafka access. confluent-kafka moves the records; kafka-python looks after topics and offsets."""

from core.kafka.admin import Admin
from core.kafka.clients import KafkaUnavailable, Partition
from core.kafka.consumer import GroupConsumer, RecordReader
from core.kafka.producer import Delivery, Message, Producer
from core.kafka.record import Record

__all__ = [
    "Admin",
    "Delivery",
    "GroupConsumer",
    "KafkaUnavailable",
    "Message",
    "Partition",
    "Producer",
    "Record",
    "RecordReader",
]
