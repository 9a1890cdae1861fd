# `promtool test rules alerts.test.yml`. In each case the node "ill" must raise the alert, and the others, which
# come close to it, must not.
rule_files:
  - alerts.yml

tests:
  - name: RoomhubDown
    interval: 1m
    input_series:
      - {series: 'up{job="roomhub", instance="ill", namespace="a"}', values: 0x60}
      - {series: 'up{job="roomhub", instance="well", namespace="b"}', values: 1x29 0 1x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubDown", instance="ill"}', value: 1}]

  - name: RoomhubRestarting
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="roomhub", instance="ill"}', values: 1x10 2x5 3x5 4x40}
      - {series: 'process_start_time_seconds{job="roomhub", instance="well"}', values: 1x20 2x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubRestarting", instance="ill"}', value: 1}]

  - name: RoomhubStoreFailing
    interval: 1m
    input_series:
      - {series: 'roomhub_commit_failures_total{job="roomhub", instance="ill"}', values: 0+3x60}
      - {series: 'roomhub_commit_failures_total{job="roomhub", instance="well"}', values: 0x27 3x32}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubStoreFailing", instance="ill"}', value: 1}]

  - name: RoomhubStoreFailing, when no room can even be loaded
    interval: 1m
    input_series:
      - {series: 'roomhub_refusals_total{job="roomhub", instance="ill", reason="unavailable"}', values: 0+3x60}
      - {series: 'roomhub_refusals_total{job="roomhub", instance="well", reason="muted"}', values: 0+3x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubStoreFailing", instance="ill"}', value: 1}]

  - name: RoomhubOverloaded
    interval: 1m
    input_series:
      - {series: 'roomhub_refusals_total{job="roomhub", instance="ill", reason="overloaded"}', values: 0+600x60}
      - {series: 'roomhub_refusals_total{job="roomhub", instance="well", reason="overloaded"}', values: 0+6x60}
      - {series: 'roomhub_refusals_total{job="roomhub", instance="well", reason="rate_limited"}', values: 0+600x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubOverloaded", instance="ill"}', value: 1}]

  - name: RoomhubClockOff
    interval: 1m
    input_series:
      - {series: 'roomhub_refusals_total{job="roomhub", instance="ill", reason="stale"}', values: 0+60x60}
      - {series: 'roomhub_posts_total{job="roomhub", instance="ill"}', values: 9x60}
      - {series: 'roomhub_refusals_total{job="roomhub", instance="well", reason="stale"}', values: 0+60x60}
      - {series: 'roomhub_posts_total{job="roomhub", instance="well"}', values: 0+600x60}
      - {series: 'roomhub_forwarded_commands_total{job="roomhub", instance="ill"}', values: 0x60}
      - {series: 'roomhub_forwarded_commands_total{job="roomhub", instance="well"}', values: 0x60}
      - {series: 'roomhub_refusals_total{job="roomhub", instance="forwarding", reason="stale"}', values: 0+60x60}
      - {series: 'roomhub_posts_total{job="roomhub", instance="forwarding"}', values: 0x60}
      - {series: 'roomhub_forwarded_commands_total{job="roomhub", instance="forwarding"}', values: 0+600x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubClockOff", instance="ill"}', value: 1}]

  - name: RoomhubSlowCommits
    interval: 1m
    input_series:
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="ill", le="0.1"}', values: 0+60x60}
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="ill", le="5"}', values: 0+600x60}
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="ill", le="+Inf"}', values: 0+600x60}
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="well", le="0.1"}', values: 0+600x60}
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="well", le="5"}', values: 0+600x60}
      - {series: 'roomhub_commit_seconds_bucket{job="roomhub", instance="well", le="+Inf"}', values: 0+600x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubSlowCommits", instance="ill"}', value: 1}]

  - name: RoomhubSlowDelivery
    interval: 1m
    input_series:
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="ill", le="0.1"}', values: 0+60x60}
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="ill", le="5"}', values: 0+600x60}
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="ill", le="+Inf"}', values: 0+600x60}
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="well", le="0.1"}', values: 0+600x60}
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="well", le="5"}', values: 0+600x60}
      - {series: 'roomhub_delivery_seconds_bucket{job="roomhub", instance="well", le="+Inf"}', values: 0+600x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubSlowDelivery", instance="ill"}', value: 1}]

  - name: RoomhubRoomCrashed
    interval: 1m
    input_series:
      - {series: 'roomhub_room_restarts_total{job="roomhub", instance="ill"}', values: 0x24 1x35}
      - {series: 'roomhub_commit_failures_total{job="roomhub", instance="ill"}', values: 0x60}
      - {series: 'roomhub_room_restarts_total{job="roomhub", instance="well"}', values: 0x24 1x35}
      - {series: 'roomhub_commit_failures_total{job="roomhub", instance="well"}', values: 0x24 1x35}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubRoomCrashed", instance="ill"}', value: 1}]

  - name: RoomhubReadersLagging
    interval: 1m
    input_series:
      - {series: 'roomhub_lagging_readers{job="roomhub", instance="ill"}', values: 50x60}
      - {series: 'roomhub_readers{job="roomhub", instance="ill"}', values: 100x60}
      - {series: 'roomhub_lagging_readers{job="roomhub", instance="well"}', values: 50x60}
      - {series: 'roomhub_readers{job="roomhub", instance="well"}', values: 1000x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubReadersLagging", instance="ill"}', value: 1}]

  - name: RoomhubPushBacklogGrowing
    interval: 1m
    input_series:
      - {series: 'roomhub_push_backlog{job="roomhub", instance="ill"}', values: 1000+100x60}
      - {series: 'roomhub_push_backlog{job="roomhub", instance="well"}', values: 9000-100x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubPushBacklogGrowing", instance="ill"}', value: 1}]

  - name: RoomhubPoolBusy
    interval: 1m
    input_series:
      - {series: 'roomhub_store_connections{job="roomhub", instance="ill", state="busy"}', values: 7x60}
      - {series: 'roomhub_store_connections_max{job="roomhub", instance="ill"}', values: 8x60}
      - {series: 'roomhub_store_connections{job="roomhub", instance="well", state="busy"}', values: 1x60}
      - {series: 'roomhub_store_connections{job="roomhub", instance="well", state="idle"}', values: 7x60}
      - {series: 'roomhub_store_connections_max{job="roomhub", instance="well"}', values: 8x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubPoolBusy", instance="ill"}', value: 1}]

  - name: RoomhubFewDescriptorsLeft
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="roomhub", instance="ill"}', values: 900x60}
      - {series: 'process_max_fds{job="roomhub", instance="ill"}', values: 1024x60}
      - {series: 'process_open_fds{job="roomhub", instance="well"}', values: 700x60}
      - {series: 'process_max_fds{job="roomhub", instance="well"}', values: 1024x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubFewDescriptorsLeft", instance="ill"}', value: 1}]

  - name: RoomhubAdminTokensRefused
    interval: 1m
    input_series:
      - {series: 'roomhub_admin_requests_total{job="roomhub", instance="ill", status="401"}', values: 0+60x60}
      - {series: 'roomhub_admin_requests_total{job="roomhub", instance="well", status="401"}', values: 0+1x60}
      - {series: 'roomhub_admin_requests_total{job="roomhub", instance="well", status="200"}', values: 0+600x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubAdminTokensRefused", instance="ill"}', value: 1}]

  - name: RoomhubMissing, once the target has gone
    interval: 1m
    input_series:
      - {series: 'up{job="roomhub", instance="ill"}', values: 1x20 stale}
      - {series: 'up{job="another", instance="well"}', values: 1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubMissing"}', value: 1}]

  - name: RoomhubNodeDown
    interval: 1m
    input_series:
      - {series: 'up{job="roomhub", instance="ill"}', values: 0x60}
      - {series: 'up{job="roomhub", instance="restarting"}', values: 1x27 0x32}
      - {series: 'up{job="roomhub", instance="well"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubNodeDown", instance="ill"}', value: 1}]

  - name: RoomhubNoLease
    interval: 1m
    input_series:
      - {series: 'roomhub_lease_held{job="roomhub", instance="ill", namespace="a"}', values: 1x20 0x39}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="ill", namespace="a"}', values: 1x60}
      - {series: 'roomhub_lease_held{job="roomhub", instance="standby", namespace="b"}', values: 0x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="standby", namespace="b"}', values: 0x60}
      - {series: 'roomhub_lease_held{job="roomhub", instance="well", namespace="b"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubNoLease", instance="ill"}', value: 1}]

  - name: RoomhubNodeSidelined
    interval: 1m
    input_series:
      - {series: 'roomhub_lease_held{job="roomhub", instance="ill"}', values: 0x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="ill"}', values: 1x60}
      - {series: 'roomhub_lease_held{job="roomhub", instance="well"}', values: 1x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="well"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubNodeSidelined", instance="ill"}', value: 1}]

  - name: RoomhubNatsLost
    interval: 1m
    input_series:
      - {series: 'roomhub_nats_connected{job="roomhub", instance="ill"}', values: 1x20 0x39}
      - {series: 'roomhub_nats_sent_bytes_total{job="roomhub", instance="ill"}', values: 900x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="alone"}', values: 0x60}
      - {series: 'roomhub_nats_sent_bytes_total{job="roomhub", instance="alone"}', values: 0x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="well"}', values: 1x29 0 1x30}
      - {series: 'roomhub_nats_sent_bytes_total{job="roomhub", instance="well"}', values: 900x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubNatsLost", instance="ill"}', value: 1}]

  - name: RoomhubNodeUnreachable
    interval: 1m
    input_series:
      - {series: 'roomhub_nodes_unreachable{job="roomhub", instance="ill"}', values: 1x60}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="ill"}', values: 1x60}
      - {series: 'roomhub_lease_held{job="roomhub", instance="ill"}', values: 1x60}
      - {series: 'roomhub_nodes_unreachable{job="roomhub", instance="well"}', values: 0x29 1 0x30}
      - {series: 'roomhub_nats_connected{job="roomhub", instance="well"}', values: 1x60}
      - {series: 'roomhub_lease_held{job="roomhub", instance="well"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubNodeUnreachable", instance="ill"}', value: 1}]

  - name: RoomhubLeasesLost
    interval: 1m
    input_series:
      - {series: 'roomhub_leases_lost_total{job="roomhub", instance="ill"}', values: 0x24 1x35}
      - {series: 'roomhub_leases_lost_total{job="roomhub", instance="well"}', values: 0x5 1x54}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="RoomhubLeasesLost", instance="ill"}', value: 1}]
