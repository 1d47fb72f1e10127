apiVersion: 1
providers:
  - name: aircast
    folder: aircast
    type: file
    options:
      path: /etc/aircast/grafana/dashboards
