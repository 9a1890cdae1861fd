# Tested by alerts.test.yml, and listed in docs/monitoring.md. Targets with the same `namespace`, or with none, count
# as the nodes of one hub.
groups:
  - name: roomhub
    rules:
      - alert: RoomhubDown
        expr: up{job="roomhub"} == 0 unless on (namespace) up{job="roomhub"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node of the hub answers Prometheus."
          runbook: >-
            Read the last line of the hub's log, which says why it did not start. If it runs, check that Prometheus
            can reach `--metrics-listen`.

      - alert: RoomhubMissing
        expr: absent(up{job="roomhub"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no hub."
          runbook: >-
            Check that the hub's pod is scheduled, and that the scrape job is called `roomhub`.

      - alert: RoomhubRestarting
        expr: changes(process_start_time_seconds{job="roomhub"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The hub started {{ $value }} times in 30 minutes."
          runbook: >-
            If nobody is deploying, read the log before each start. A log that just ends suggests a kill for memory:
            raise the limit.

      - alert: RoomhubStoreFailing
        expr: |
          rate(roomhub_commit_failures_total{job="roomhub"}[2m]) > 0
          or sum without (reason) (rate(roomhub_refusals_total{job="roomhub", reason="unavailable"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A node cannot use its database or reach rooms' owners, and refuses posts."
          runbook: >-
            The log has the database's error. Check that it runs, that its disk has space, and in a cluster that NATS
            runs. The hub recovers by itself.

      - alert: RoomhubOverloaded
        expr: sum without (reason) (rate(roomhub_refusals_total{job="roomhub", reason="overloaded"}[2m])) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The hub turns away {{ $value | humanize }} requests a second."
          runbook: >-
            If commits are slow, see to the database. If the CPU is full, add cores, or lower `--post-rate` or the
            busiest tenant's quota.

      - alert: RoomhubClockOff
        expr: |
          sum without (reason) (rate(roomhub_refusals_total{job="roomhub", reason="stale"}[5m]))
          > 0.1 + rate(roomhub_posts_total{job="roomhub"}[5m]) + rate(roomhub_forwarded_commands_total{job="roomhub"}[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node refuses more messages as stale than it stores or forwards."
          runbook: >-
            Check time synchronisation on that node's machine. If its clock is right, a busy member's is wrong.

      - alert: RoomhubSlowCommits
        expr: histogram_quantile(0.99, rate(roomhub_commit_seconds_bucket{job="roomhub"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over {{ $value | humanizeDuration }}."
          runbook: >-
            Every post waits for a commit. Look at the database's disk latency, its locks and the network path to it.

      - alert: RoomhubSlowDelivery
        expr: histogram_quantile(0.99, rate(roomhub_delivery_seconds_bucket{job="roomhub"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One delivery in a hundred takes over {{ $value | humanizeDuration }}."
          runbook: >-
            If commits are slow too, start there. Otherwise compare the fan-out size with the CPU: large rooms need
            cores.

      - alert: RoomhubRoomCrashed
        expr: |
          increase(roomhub_room_restarts_total{job="roomhub"}[15m]) > 0
          unless increase(roomhub_commit_failures_total{job="roomhub"}[20m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A room was reloaded although no commit failed."
          runbook: >-
            Nothing acknowledged is lost. Search the log for `panicked`, and report it as a bug.

      - alert: RoomhubReadersLagging
        expr: roomhub_lagging_readers{job="roomhub"} > 10 + 0.1 * roomhub_readers{job="roomhub"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} readers are behind their rooms."
          runbook: >-
            They lose nothing, but they read from the database. Check the network out of the hub; a room's delivery
            list in the console names them.

      - alert: RoomhubPushBacklogGrowing
        expr: roomhub_push_backlog{job="roomhub"} > 1000 and deriv(roomhub_push_backlog{job="roomhub"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The push backlog is {{ $value | humanize }} and growing."
          runbook: >-
            If no push goes through, check the hub's DNS, egress and `--push-proxy`. Otherwise a room's delivery list
            shows which endpoints fail, and why.

      - alert: RoomhubPoolBusy
        expr: |
          sum without (state) (avg_over_time(roomhub_store_connections{job="roomhub", state="busy"}[5m]))
          / roomhub_store_connections_max{job="roomhub"} > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the database connections are busy."
          runbook: >-
            Look for slow queries in the database. If it has room to spare, raise `--database-pool`.

      - alert: RoomhubFewDescriptorsLeft
        expr: process_open_fds{job="roomhub"} / process_max_fds{job="roomhub"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the hub's file descriptors are in use."
          runbook: >-
            Each connection takes one. Raise the hard limit (`LimitNOFILE` in systemd, `ulimits` in Compose) and
            restart the hub.

      - alert: RoomhubAdminTokensRefused
        expr: sum without (status) (rate(roomhub_admin_requests_total{job="roomhub", status="401"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The admin API refuses {{ $value | humanize }} tokens a second."
          runbook: >-
            A program may hold a token that has expired or was revoked. If none does, check who can reach the admin
            port.

      - alert: RoomhubNodeDown
        expr: up{job="roomhub"} == 0 and on (namespace) up{job="roomhub"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node does not answer Prometheus, and others do."
          runbook: >-
            The others have taken its rooms and its members. Read the last line of its log, and check that they have
            the capacity.

      - alert: RoomhubNoLease
        expr: roomhub_lease_held{job="roomhub"} == 0 unless on (namespace) roomhub_lease_held{job="roomhub"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node holds a lease, so no room takes posts."
          runbook: >-
            `/readyz` on any node says why. Check that Postgres is reachable. If it says standby, a process that
            Prometheus does not scrape has the database.

      - alert: RoomhubNodeSidelined
        expr: |
          roomhub_lease_held{job="roomhub"} == 0 and roomhub_nats_connected{job="roomhub"} == 1
          and on (namespace) roomhub_lease_held{job="roomhub"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node of the cluster holds no lease, and others do."
          runbook: >-
            Its `/readyz` says why. Check its path to Postgres, and that every node has `--nats-url`.

      - alert: RoomhubNatsLost
        expr: roomhub_nats_connected{job="roomhub"} == 0 and roomhub_nats_sent_bytes_total{job="roomhub"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A node has lost NATS, and cannot reach other nodes' rooms."
          runbook: >-
            Check that NATS runs, and that the node's credentials and certificates have not expired. The node
            reconnects by itself.

      - alert: RoomhubNodeUnreachable
        expr: |
          roomhub_nodes_unreachable{job="roomhub"} > 0
          and roomhub_nats_connected{job="roomhub"} == 1 and roomhub_lease_held{job="roomhub"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A node cannot reach {{ $value }} others that hold leases, or their rooms."
          runbook: >-
            `roomhub admin nodes` names them. Check that all use the same NATS cluster and account, and may publish
            and subscribe to `roomhub.>`.

      - alert: RoomhubLeasesLost
        expr: increase(roomhub_leases_lost_total{job="roomhub"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A node that was running lost its lease, and its rooms moved."
          runbook: >-
            Nothing acknowledged is lost. The node stalled or could not reach Postgres for `--lease-seconds`: look for
            CPU throttling or swapping, or raise that setting.
