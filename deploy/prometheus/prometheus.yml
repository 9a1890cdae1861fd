global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The rules and the dashboards select this job by its name.
  - job_name: roomhub
    static_configs:
      - targets: ["hub:8472"]
