apiVersion: 1
datasources:
  - name: aircast
    uid: aircast-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 30s  # Prometheus's scrape_interval
