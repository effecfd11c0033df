# The values of cluster/charts/prometheus. The image's tag comes from cluster/versions.yaml.
# Any change of them restarts Prometheus, and so erases its history.

image:
  repository: quay.io/prometheus/prometheus

config:
  global:
    # A lab's history spans a minute, where a real one spans a week.
    scrape_interval: 1s
  scrape_configs:
    - job_name: kai-queues
      static_configs:
        - targets: [queue-controller.kai-scheduler.svc:8080]
