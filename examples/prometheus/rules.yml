# Alerting rules for Triwire. They assume a scrape job named triwire; see docs/operations.md.
groups:
  - name: triwire
    rules:
      - alert: TriwireDown
        expr: up{job="triwire"} == 0 or triwire_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not serving."

      - alert: TriwireStoreFailure
        expr: triwire_alarm{kind="failure"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has failed to read or write a namespace."

      - alert: TriwireObjectStoreFailing
        expr: triwire_alarm{kind="object_store"} > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use its object store, or has found a bad object."

      - alert: TriwireDiskLow
        expr: triwire_alarm{kind="disk"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is low on disk, and refuses publishers."

      - alert: TriwireDiskFilling
        expr: predict_linear(triwire_disk_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "At this rate {{ $labels.instance }} fills its disk within six hours."

      - alert: TriwireStorageQuota
        expr: triwire_alarm{kind="storage"} > 0
        labels: { severity: warning }
        annotations:
          summary: "A namespace has reached its storage quota, and refuses publishers."

      - alert: TriwireMemoryHigh
        expr: triwire_alarm{kind="memory"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of memory (max_memory_bytes, alarm_memory_bytes)."

      - alert: TriwireBacklog
        expr: triwire_alarm{kind="backlog"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} queues or groups are over alarm_backlog; triwire status names them."

      - alert: TriwireQueueUnattended
        expr: triwire_queue_ready > 0 and triwire_queue_consumers == 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Queue {{ $labels.queue }} has messages and no consumer."

      - alert: TriwireDiscarding
        expr: increase(triwire_discarded_total{reason!~"purged|.*_deleted"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Namespace {{ $labels.namespace }} discards messages: {{ $labels.reason }}."

      - alert: TriwireNodeMissing
        expr: max(triwire_alarm{kind="node"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "A node of the cluster has been silent for over a minute."

      - alert: TriwireNamespaceUnserved
        expr: max by (namespace) (triwire_namespace_served) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node serves namespace {{ $labels.namespace }}."
