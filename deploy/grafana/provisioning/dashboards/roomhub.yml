apiVersion: 1
providers:
  - name: roomhub
    folder: roomhub
    type: file
    options:
      path: /etc/grafana/dashboards
