apiVersion: 1
providers:
  - name: checkpointd
    type: file
    options:
      path: /etc/grafana/dashboards
