# A whole configuration. For a Prometheus that you already run, copy `rule_files` and the job.
global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files:
  - /etc/aircast/prometheus/rules.yml

scrape_configs:
  - job_name: aircast  # the rules and dashboards know it by this name
    static_configs:
      - targets: ["127.0.0.1:9617"]

# Grafana sends the alerts. To have an Alertmanager send them instead:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]
