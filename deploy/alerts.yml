# Prometheus alerting rules for amphour. The thresholds are places to start from.
groups:
  - name: amphour
    rules:
      - alert: AmphourDown
        expr: up{job="amphour"} == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} is down, or still recovering"

      - alert: AmphourPartitionOffline
        expr: amphour_offline_partitions > 0
        for: 1m
        annotations:
          summary: "A storage fault has put partitions out of use; /readyz names them"

      - alert: AmphourDiskStalled
        expr: amphour_sync_in_progress_seconds > 10
        annotations:
          summary: "Producers have been waiting for a sync for {{ $value | humanizeDuration }}"

      - alert: AmphourDiskFilling
        expr: amphour_disk_available_bytes / amphour_disk_size_bytes < 0.1
        for: 5m
        annotations:
          summary: "Less than a tenth of the disk is free"

      - alert: AmphourWritesFailing
        expr: rate(amphour_request_errors_total{api="Produce"}[1m]) > 0
        for: 5m
        annotations:
          summary: "Producers keep getting {{ $labels.error }}"

      - alert: AmphourConnectorFailed
        expr: amphour_connector_state{state="failed"} or amphour_task_state{state="failed"}
        annotations:
          summary: "{{ $labels.connector }} has failed, and stays so until it is restarted"

      - alert: AmphourFeedDisconnected
        expr: amphour_task_connected == 0 and ignoring(state) amphour_task_state{state="running"}
        for: 1m
        annotations:
          summary: "{{ $labels.connector }} is not connected to AMPS"

      # The second half is for a task that has had no message since its start, and so has no age.
      - alert: AmphourFeedSilent
        expr: >-
          amphour_task_connected == 1 and (
            amphour_task_last_message_age_seconds > 300
            or (amphour_task_connected offset 5m == 1 unless last_over_time(amphour_task_last_message_age_seconds[5m]))
          )
        annotations:
          summary: "{{ $labels.connector }} has had no message for five minutes"

      # The second half catches a gap that was counted before the series was first scraped.
      - alert: AmphourPossibleGap
        expr: >-
          increase(amphour_task_possible_gaps_total[15m]) > 0
          or (amphour_task_possible_gaps_total > 0 unless amphour_task_possible_gaps_total offset 15m)
        annotations:
          summary: "{{ $labels.connector }} may have missed messages; the log says why"

      - alert: AmphourConsumerBehind
        expr: amphour_group_lag > 100000 and deriv(amphour_group_lag[10m]) >= 0
        for: 10m
        annotations:
          summary: "{{ $labels.group }} is behind in {{ $labels.topic }}, and not catching up"

  # A single node has none of these series. With several clusters, give each a job of its own.
  - name: amphour-cluster
    rules:
      - alert: AmphourPartitionLeaderless
        expr: amphour_leaderless_partitions > 0
        for: 1m
        annotations:
          summary: "{{ $value }} partitions have no leader, and cannot be written or read"

      - alert: AmphourTooFewInSync
        expr: amphour_under_min_isr_partitions > 0
        for: 1m
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.instance }} are below min.insync.replicas"

      - alert: AmphourUnderReplicated
        expr: amphour_under_replicated_partitions > 0
        for: 10m
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.instance }} have a replica out of sync"

      - alert: AmphourEtcdLost
        expr: amphour_etcd_in_touch == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} is out of touch with etcd, so it cannot ride out a failure"

      - alert: AmphourNoController
        expr: sum by (job) (amphour_controller) == 0
        for: 1m
        annotations:
          summary: "No node is the controller, so no leader that fails is replaced"

      - alert: AmphourConnectorUnassigned
        expr: amphour_connector_state{state="unassigned"}
        for: 1m
        annotations:
          summary: "No node is known to run {{ $labels.connector }}"
