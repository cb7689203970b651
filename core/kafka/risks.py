"""Which settings of a topic on the user's own Kafka would break the promise. No I/O."""

from collections.abc import Iterator, Mapping

from core.contract import KAFKA_RECORD_BYTES_MAX

_HOUR_MS = 3_600_000


def topic_risks(config: Mapping[str, str], *, replicas: int, retention_hours: float) -> Iterator[str]:
    """Each with its fix. A setting that the server does not have is no risk."""
    if "compact" in config.get("cleanup.policy", ""):
        yield "compaction keeps only each device's last message; set cleanup.policy=delete"
    if 0 <= (kept_ms := int(config.get("retention.ms", -1))) < retention_hours * _HOUR_MS:
        yield (
            f"records are deleted after {kept_ms / _HOUR_MS:g} h, stored or not; "
            f"set retention.ms={retention_hours * _HOUR_MS:.0f} or more"
        )
    if int(config.get("retention.bytes", -1)) >= 0:
        yield "a backlog past a size is deleted, stored or not; set retention.bytes=-1"
    if config.get("unclean.leader.election.enable") == "true":
        yield "a replica that is behind can become leader; set unclean.leader.election.enable=false"
    if replicas > 1 and config.get("min.insync.replicas") == "1":
        yield "a record can be confirmed while one machine alone holds it; set min.insync.replicas=2"
    if replicas == 1 and config.get("flush.messages", "1") != "1":
        yield "a record is confirmed before it is on disk; set flush.messages=1, or use three replicas"
    if config.get("message.timestamp.type") == "CreateTime":
        yield (
            "its times can run backwards, so a writer that resumes by time can skip records; "
            "set message.timestamp.type=LogAppendTime"
        )
    if int(config.get("max.message.bytes", KAFKA_RECORD_BYTES_MAX)) < KAFKA_RECORD_BYTES_MAX:
        yield f"large messages would be refused for ever; set max.message.bytes={KAFKA_RECORD_BYTES_MAX}"
