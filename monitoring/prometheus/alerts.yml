# Limits come from the [monitor] settings, through the metric dropless_monitor_limit.
groups:
  - name: dropless
    rules:
      - alert: DroplessRowsLow
        expr: >
          avg_over_time(dropless_monitor_rows_per_minute[5m])
            < ignoring (setting) dropless_monitor_limit{setting="rows_per_minute_min"}
          or
          dropless_monitor_rows_per_minute == 0 and avg_over_time(dropless_monitor_rows_per_minute[1d]) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Too few rows are being stored.
          runbook_url: docs/howto/alerts.md#droplessrowslow

      - alert: DroplessDeadLettersRising
        expr: sum by (reason) (increase(dropless_writer_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Readings are becoming dead letters: {{ $labels.reason }}."
          runbook_url: docs/howto/alerts.md#droplessdeadlettersrising

      - alert: DroplessLagGrowing
        expr: >
          max by (topic) (
            dropless_monitor_lag_seconds
              > ignoring (setting, topic, partition) group_left dropless_monitor_limit{setting="lag_seconds_max"}
            and deriv(dropless_monitor_lag_seconds[5m]) >= 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The writers are not catching up on {{ $labels.topic }}.
          runbook_url: docs/howto/alerts.md#droplesslaggrowing

      - alert: DroplessDevicesSilent
        expr: dropless_monitor_devices{state="silent"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Devices that have gone silent: {{ $value }}."
          runbook_url: docs/howto/alerts.md#droplessdevicessilent

      - alert: DroplessServiceAbsent
        expr: >
          up{job="dropless"} == 0
          or absent(up{job="dropless", service="bridge"})
          or absent(up{job="dropless", service="writer"})
          or absent(up{job="dropless", service="monitor"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.service }} service does not answer.
          runbook_url: docs/howto/alerts.md#droplessserviceabsent

      - alert: DroplessServerUnreachable
        expr: dropless_monitor_reachable{server!="bridge"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The monitor cannot reach {{ $labels.server }}.
          runbook_url: docs/howto/alerts.md#droplessserverunreachable

      # increase() cannot see a counter that was above zero at its first sample.
      - alert: DroplessBrokerDropping
        expr: >
          increase(dropless_bridge_broker_dropped_messages_total[10m]) > 0
          or increase(dropless_bridge_sessions_lost_total[10m]) > 0
          or dropless_bridge_sessions_lost_total > 0 unless dropless_bridge_sessions_lost_total offset 10m
        labels: {severity: critical}
        annotations:
          summary: The broker has dropped messages.
          runbook_url: docs/howto/alerts.md#droplessbrokerdropping

      # A loss stays on record, so this fires for a day after each new one.
      - alert: DroplessReadingsLost
        expr: >
          dropless_monitor_audit_readings{state=~"missing|discarded"} > 0
            unless dropless_monitor_audit_readings <= last_over_time(dropless_monitor_audit_readings[1d] offset 1d)
          or
          dropless_monitor_gaps > 0
            unless dropless_monitor_gaps <= last_over_time(dropless_monitor_gaps[1d] offset 1d)
        labels: {severity: critical}
        annotations:
          summary: The audit has found a loss.
          runbook_url: docs/howto/alerts.md#droplessreadingslost

      - alert: DroplessDiskFilling
        expr: >
          dropless_monitor_disk_days_until_full
            < ignoring (setting) dropless_monitor_limit{setting="disk_days_min"}
          or dropless_monitor_disk_free_bytes / dropless_monitor_disk_size_bytes < 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The stack's disk will soon be full.
          runbook_url: docs/howto/alerts.md#droplessdiskfilling

      - alert: DroplessCertificateExpiring
        expr: dropless_broker_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The broker's certificate has under two weeks left.
          runbook_url: docs/howto/alerts.md#droplesscertificateexpiring
