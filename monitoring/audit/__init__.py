"""Compares what outboxes say they recorded with what the database holds."""

from monitoring.audit.checking import Overdue, audit, count, find_overdue
from monitoring.audit.report import Audit, DeviceAudit, Gap, Numbers, Totals, Verdict

__all__ = [
    "Audit",
    "DeviceAudit",
    "Gap",
    "Numbers",
    "Overdue",
    "Totals",
    "Verdict",
    "audit",
    "count",
    "find_overdue",
]
