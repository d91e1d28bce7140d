rule_files: [alerts.yml]

scrape_configs:
  - job_name: tagbridge
    scrape_interval: 1m
    scheme: https
    authorization:
      credentials_file: prometheus.token
    # One entry for each site.
    static_configs:
      - targets: [relay.example.com]
        labels:
          instance: plant-a
          __metrics_path__: /sites/plant-a/metrics
