# As prometheus.yml, for three nodes. Each is scraped by itself, never through the load balancer.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The rules and the dashboards select this job by its name.
  - job_name: roomhub
    static_configs:
      - targets: ["node-1:8472", "node-2:8472", "node-3:8472"]
