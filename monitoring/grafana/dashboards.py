"""The three dashboards."""

from core.postgres import load_queries
from monitoring.grafana.panels import Json, chart, dashboard, promql, sql, stat, table, variable

_QUERIES = load_queries(__package__, "dashboards.sql")


def dashboards() -> list[Json]:
    return [_pipeline(), _fleet(), _readings()]


def _pipeline() -> Json:
    lag_seconds, lag_messages = "dropless_monitor_lag_seconds", "dropless_monitor_lag_messages"
    rows, dead_letters = "dropless_monitor_rows_per_minute", "dropless_monitor_dead_letters_per_minute"
    lost = 'sum(dropless_monitor_audit_readings{state=~"missing|discarded"})'
    days_left = stat("Days until the disk is full", promql("dropless_monitor_disk_days_until_full"), "none")
    partition = "{{topic}} {{partition}}"
    return dashboard(
        "Pipeline",
        "3h",
        [
            [
                stat("Lag", promql(f"max({lag_seconds})"), "s", (60, "red")),
                stat("Rows per minute", promql(rows)),
                stat("Dead letters per minute", promql(dead_letters), alarm=(1, "orange")),
                _silent_devices(),
                stat("Readings lost", promql(lost), alarm=(1, "red")),
                days_left,
            ],
            [
                chart("Lag in seconds", promql(lag_seconds, partition), unit="s"),
                chart("Lag in messages", promql(lag_messages, partition)),
                chart(
                    "Stored per minute",
                    promql(rows, "rows"),
                    promql("dropless_monitor_messages_per_minute", "messages"),
                ),
            ],
            [
                chart(
                    "Set aside per minute",
                    promql(dead_letters, "dead letters"),
                    _per_minute("dropless_writer_unmapped_total", "unmapped"),
                    _per_minute("dropless_writer_repeats_total", "repeats"),
                ),
                chart(
                    "Bridge, per minute",
                    _per_minute("dropless_bridge_messages_total", "messages"),
                    _per_minute("dropless_bridge_receipts_total", "receipts"),
                    _per_minute("dropless_bridge_shed_messages_total", "left for outboxes to resend"),
                    _per_minute("dropless_bridge_broker_dropped_messages_total", "dropped by the broker"),
                ),
                chart(
                    "Waiting for Kafka",
                    promql("sum(dropless_bridge_unconfirmed_messages)", "unconfirmed"),
                    promql("sum(dropless_bridge_spooled_messages)", "on the bridge's disk"),
                ),
            ],
            [
                chart(
                    "Answering",
                    promql('sum by (service) (up{job="dropless"})', "{{service}}"),
                    promql('dropless_monitor_reachable{server!="bridge"}', "{{server}}"),
                ),
                chart(
                    "Memory",
                    promql('sum by (service) (process_resident_memory_bytes{job="dropless"})', "{{service}}"),
                    unit="bytes",
                ),
                chart("Free disk", promql("dropless_monitor_disk_free_bytes", "free"), unit="bytes"),
            ],
            [table("Newest dead letters", sql(_QUERIES["dead_letters"]))],
        ],
    )


def _fleet() -> Json:
    devices, backlog = "dropless_monitor_devices", "dropless_monitor_backlog_readings"
    return dashboard(
        "Fleet",
        "24h",
        [
            [
                stat("Live devices", promql(devices + '{state="live"}')),
                _silent_devices(),
                stat("Never heard", promql(devices + '{state="never_heard"}')),
                stat("Longest silence", promql("dropless_monitor_longest_silence_seconds"), "s"),
            ],
            [
                chart("Devices", promql(devices, "{{state}}")),
                chart("Audit verdicts", promql("dropless_monitor_audit_devices", "{{verdict}}")),
                chart("Waiting in outboxes", promql(backlog, "readings")),
            ],
            [
                table("Longest silent", sql(_QUERIES["longest_silent"])),
                table("Largest backlogs", sql(_QUERIES["largest_backlogs"])),
            ],
        ],
    )


def _readings() -> Json:
    return dashboard(
        "Readings",
        "24h",
        [
            [chart("Mean, lowest and highest", sql(_QUERIES["field_chart"], "time_series"), unit="none")],
            [
                table("Newest readings", sql(_QUERIES["field_newest"])),
                table("The device's newest messages", sql(_QUERIES["device_messages"])),
            ],
        ],
        [variable(name, _QUERIES[f"{name}_choices"]) for name in ("device", "sensor", "field")],
    )


def _silent_devices() -> Json:
    return stat("Silent devices", promql('dropless_monitor_devices{state="silent"}'), alarm=(1, "orange"))


def _per_minute(counter: str, legend: str) -> Json:
    return promql(f"60 * sum(rate({counter}[$__rate_interval]))", legend)
