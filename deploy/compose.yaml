# For trying checkpointd out on one machine: there are no tokens, so the ports are on loopback only.
name: checkpointd
services:
  checkpointd:
    build: ..
    command: [serve, --allow-anonymous, "--metrics=0.0.0.0:9464", "--console=0.0.0.0:7734"]
    ports: ["127.0.0.1:7733:7733", "127.0.0.1:7734:7734"]
    volumes: ["data:/data"]
    stop_grace_period: 30s
    restart: unless-stopped
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/checkpointd.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/checkpointd.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/checkpointd.json:ro
volumes:
  data:
