"""The four signals, the audit, alert rules and dashboards."""
