global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: checkpointd
    static_configs:
      - targets: ["checkpointd:9464"]
