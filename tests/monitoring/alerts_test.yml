# promtool test rules tests/monitoring/alerts_test.yml
rule_files: [../../monitoring/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: rows stop after having flowed, then flow again
    interval: 1m
    input_series:
      - {series: dropless_monitor_rows_per_minute, values: 100x30 0x20 100x10}
      - {series: 'dropless_monitor_limit{setting="rows_per_minute_min"}', values: 0x70}
    alert_rule_test:
      - {alertname: DroplessRowsLow, eval_time: 35m}
      - alertname: DroplessRowsLow
        eval_time: 45m
        exp_alerts: &rows_low
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Too few rows are being stored.
              runbook_url: docs/howto/alerts.md#droplessrowslow
      - {alertname: DroplessRowsLow, eval_time: 55m}

  - name: rows fall under a floor that is set
    interval: 1m
    input_series:
      - {series: dropless_monitor_rows_per_minute, values: 100x30 40x30}
      - {series: 'dropless_monitor_limit{setting="rows_per_minute_min"}', values: 50x70}
    alert_rule_test:
      - {alertname: DroplessRowsLow, eval_time: 30m}
      - {alertname: DroplessRowsLow, eval_time: 50m, exp_alerts: *rows_low}

  - name: a new stack, and one that gets a few rows an hour, are not short of rows
    interval: 1m
    input_series:
      - {series: dropless_monitor_rows_per_minute, values: 0x30 3 0x59 3 0x59}
      - {series: 'dropless_monitor_limit{setting="rows_per_minute_min"}', values: 0x160}
    alert_rule_test:
      - {alertname: DroplessRowsLow, eval_time: 25m}
      - {alertname: DroplessRowsLow, eval_time: 140m}

  - name: new dead letters alert, and old ones or a restart do not
    interval: 1m
    input_series:
      - {series: 'dropless_writer_dead_letters_total{reason="not_json"}', values: 7x20 0x20 1x30}
    alert_rule_test:
      - {alertname: DroplessDeadLettersRising, eval_time: 25m}
      - alertname: DroplessDeadLettersRising
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, reason: not_json}
            exp_annotations:
              summary: "Readings are becoming dead letters: not_json."
              runbook_url: docs/howto/alerts.md#droplessdeadlettersrising
      - {alertname: DroplessDeadLettersRising, eval_time: 60m}

  - name: growing lag alerts, and small or shrinking lag does not
    interval: 1m
    input_series:
      - {series: 'dropless_monitor_lag_seconds{topic="telemetry", partition="3"}', values: 1+1x10 60+60x20 1200-60x20}
      - {series: 'dropless_monitor_lag_seconds{topic="alarms", partition="0"}', values: 0x60}
      - {series: 'dropless_monitor_limit{setting="lag_seconds_max"}', values: 60x60}
    alert_rule_test:
      - {alertname: DroplessLagGrowing, eval_time: 10m}
      - alertname: DroplessLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, topic: telemetry}
            exp_annotations:
              summary: The writers are not catching up on telemetry.
              runbook_url: docs/howto/alerts.md#droplesslaggrowing
      - {alertname: DroplessLagGrowing, eval_time: 40m}

  - name: silent devices alert, and those never heard do not
    interval: 1m
    input_series:
      - {series: 'dropless_monitor_devices{state="silent"}', values: 0x10 3x10}
      - {series: 'dropless_monitor_devices{state="never_heard"}', values: 5x20}
    alert_rule_test:
      - {alertname: DroplessDevicesSilent, eval_time: 10m}
      - alertname: DroplessDevicesSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, state: silent}
            exp_annotations:
              summary: "Devices that have gone silent: 3."
              runbook_url: docs/howto/alerts.md#droplessdevicessilent

  - name: a service that stays down or vanishes alerts, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="dropless", service="bridge"}', values: 1x4 0 1x4 0x10}
      - {series: 'up{job="dropless", service="writer"}', values: 1x10 stale}
      - {series: 'up{job="dropless", service="monitor"}', values: 1x20}
    alert_rule_test:
      - {alertname: DroplessServiceAbsent, eval_time: 5m}
      - {alertname: DroplessServiceAbsent, eval_time: 6m}
      - alertname: DroplessServiceAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: dropless, service: bridge}
            exp_annotations:
              summary: The bridge service does not answer.
              runbook_url: docs/howto/alerts.md#droplessserviceabsent
          - exp_labels: {severity: critical, job: dropless, service: writer}
            exp_annotations:
              summary: The writer service does not answer.
              runbook_url: docs/howto/alerts.md#droplessserviceabsent

  - name: a server that the monitor cannot reach alerts
    interval: 1m
    input_series:
      - {series: 'dropless_monitor_reachable{server="kafka"}', values: 1x10 0x10}
      - {series: 'dropless_monitor_reachable{server="postgres"}', values: 1x20}
    alert_rule_test:
      - {alertname: DroplessServerUnreachable, eval_time: 10m}
      - alertname: DroplessServerUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, server: kafka}
            exp_annotations:
              summary: The monitor cannot reach kafka.
              runbook_url: docs/howto/alerts.md#droplessserverunreachable

  - name: the broker drops messages
    interval: 1m
    input_series:
      - {series: dropless_bridge_broker_dropped_messages_total, values: 0x10 12x30}
      - {series: dropless_bridge_sessions_lost_total, values: 0x40}
    alert_rule_test:
      - {alertname: DroplessBrokerDropping, eval_time: 10m}
      - alertname: DroplessBrokerDropping
        eval_time: 12m
        exp_alerts: &dropping
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The broker has dropped messages.
              runbook_url: docs/howto/alerts.md#droplessbrokerdropping
      - {alertname: DroplessBrokerDropping, eval_time: 30m}

  - name: the bridge finds its session gone before it is first scraped
    interval: 1m
    input_series:
      - {series: dropless_bridge_sessions_lost_total, values: 1x30}
    alert_rule_test:
      - {alertname: DroplessBrokerDropping, eval_time: 2m, exp_alerts: *dropping}
      - {alertname: DroplessBrokerDropping, eval_time: 20m}

  - name: each new loss alerts for a day, and pending readings never do
    interval: 1m
    input_series:
      - {series: 'dropless_monitor_audit_readings{state="missing"}', values: 0x10 4x1500 5x10}
      - {series: 'dropless_monitor_audit_readings{state="pending"}', values: 900x1530}
      - {series: dropless_monitor_gaps, values: 0x1530}
    alert_rule_test:
      - {alertname: DroplessReadingsLost, eval_time: 10m}
      - alertname: DroplessReadingsLost
        eval_time: 12m
        exp_alerts: &lost
          - exp_labels: {severity: critical, state: missing}
            exp_annotations: &loss
              summary: The audit has found a loss.
              runbook_url: docs/howto/alerts.md#droplessreadingslost
      - {alertname: DroplessReadingsLost, eval_time: 1500m}
      - {alertname: DroplessReadingsLost, eval_time: 1515m, exp_alerts: *lost}

  - name: a gap alerts
    interval: 1m
    input_series:
      - {series: dropless_monitor_gaps, values: 1x5}
    alert_rule_test:
      - alertname: DroplessReadingsLost
        eval_time: 1m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *loss}]

  - name: a disk that fills within the limit, or is nearly full, alerts
    interval: 1m
    input_series:
      - {series: dropless_monitor_disk_days_until_full, values: 90x20 3x20 90x50}
      - {series: dropless_monitor_disk_free_bytes, values: 500x60 10x30}
      - {series: dropless_monitor_disk_size_bytes, values: 1000x90}
      - {series: 'dropless_monitor_limit{setting="disk_days_min"}', values: 7x90}
    alert_rule_test:
      - {alertname: DroplessDiskFilling, eval_time: 25m}
      - alertname: DroplessDiskFilling
        eval_time: 40m
        exp_alerts: &filling
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The stack's disk will soon be full.
              runbook_url: docs/howto/alerts.md#droplessdiskfilling
      - {alertname: DroplessDiskFilling, eval_time: 60m}
      - {alertname: DroplessDiskFilling, eval_time: 85m, exp_alerts: *filling}

  - name: a certificate alerts in its last two weeks
    interval: 1m
    input_series:
      # Two weeks and half an hour after the test's start.
      - {series: dropless_broker_certificate_expiry_timestamp_seconds, values: 1211400x60}
    alert_rule_test:
      - {alertname: DroplessCertificateExpiring, eval_time: 29m}
      - alertname: DroplessCertificateExpiring
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The broker's certificate has under two weeks left.
              runbook_url: docs/howto/alerts.md#droplesscertificateexpiring
