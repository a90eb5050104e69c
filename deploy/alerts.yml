# Prometheus rules. They expect the server's scrape job to have "checkpointd" in its name.
groups:
  - name: checkpointd
    rules:
      - alert: CheckpointdDown
        expr: max by (job) (up{job=~".*checkpointd.*"}) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} can be scraped.
      - alert: CheckpointdDatabaseDown
        expr: checkpointd_database_up < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database, or cannot write to it. Its log has the cause."
      - alert: CheckpointdDataLoss
        expr: sum by (job) (increase(checkpointd_calls_total{outcome="DATA_LOSS"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A call met missing or damaged data. Check the database, and restore the thread from a backup.
      - alert: CheckpointdStoreFull
        expr: sum by (job) (increase(checkpointd_calls_total{outcome="STORE_FULL"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The database is full and refuses saves. Give it room, or delete threads.
      - alert: CheckpointdFailing
        expr: >-
          sum by (job) (rate(checkpointd_calls_total{outcome=~"INTERNAL|UNAVAILABLE"}[5m]))
          / sum by (job) (rate(checkpointd_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail in the server or its database."
      - alert: CheckpointdOverloaded
        expr: sum by (job) (rate(checkpointd_calls_total{outcome="OVERLOADED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls are being refused. Look for a slow database first, then add replicas.
      - alert: CheckpointdSlowSaves
        expr: >-
          histogram_quantile(0.99, sum by (job, le)
          (rate(rpc_server_call_duration_seconds_bucket{rpc_method=~"checkpointd.*/Put(Writes)?"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One save in a hundred takes over {{ $value | humanizeDuration }}.
      - alert: CheckpointdSweeperBehind
        expr: min by (job) (checkpointd_sweeper_lag_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Deleted and expired data has waited {{ $value | humanizeDuration }} to be freed.
      - alert: CheckpointdStaleFiles
        expr: checkpointd_stale_files > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a changed token or TLS file, so revoked tokens may still work."
