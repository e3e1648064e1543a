# Alert rules for Prometheus. docs/operations.md has a paragraph on what to do about each.
#
# The file works as it is where Annals' scrape jobs have "annals" in their names. The chart narrows that selector to its
# own release. Several processes publish each gauge, so every rule takes the worst of them.
groups:
  - name: annals
    rules:
      - alert: AnnalsDown
        expr: absent(annals_health_read{job=~".*annals.*",part="history"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process of Annals can read the registry.

      - alert: AnnalsProcessDown
        expr: up{job=~".*annals.*"} == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} at {{ $labels.instance }} does not answer.'

      - alert: AnnalsHealthUnknown
        expr: max by (namespace, prefix, part) (annals_health_read{job=~".*annals.*",part!="history"}) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'The gauges of {{ $labels.part }} cannot be read for {{ $labels.prefix }}, so their alerts cannot fire.'

      - alert: AnnalsMirrorStale
        expr: min by (namespace, cluster) (annals_gateway_live{job=~".*annals.*"}) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'Changes to the cluster {{ $labels.cluster }} are not all being recorded.'

      # History is short by nature after an install, or after retention was raised. It is a fault only while it is cut.
      - alert: AnnalsHistoryShort
        expr: |
          min by (namespace, prefix) (annals_history_span_seconds{job=~".*annals.*"})
            < max by (namespace, prefix) (annals_history_max_age_seconds{job=~".*annals.*"}) / 2
          and
          max by (namespace, prefix) (annals_history_oldest_revision{job=~".*annals.*"})
            > min by (namespace, prefix) (min_over_time(annals_history_oldest_revision{job=~".*annals.*"}[1d]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The history of {{ $labels.prefix }} is cut to {{ $value | humanizeDuration }}, under half of what retention asks.'

      - alert: AnnalsArchiveBehind
        expr: max by (namespace, prefix) (annals_archive_backlog_seconds{job=~".*annals.*"}) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The archive of {{ $labels.prefix }} lacks the last {{ $value | humanizeDuration }} of history.'

      # etcd reuses the free part of its file, so it is the part in use that tells how much room is left.
      - alert: AnnalsEtcdFillingUp
        expr: |
          max by (namespace, prefix) (
            annals_etcd_used_bytes{job=~".*annals.*"} / annals_etcd_quota_bytes{job=~".*annals.*"}
          ) > 0.65
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The etcd of {{ $labels.prefix }} uses {{ $value | humanizePercentage }} of its quota.'

      - alert: AnnalsEtcdAlarm
        expr: max by (namespace, prefix) (annals_etcd_alarms{job=~".*annals.*"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'The etcd of {{ $labels.prefix }} has raised an alarm, and refuses writes.'

      - alert: AnnalsConsumerBehind
        expr: max by (namespace, prefix, consumer) (annals_consumer_lag_seconds{job=~".*annals.*"}) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The consumer {{ $labels.consumer }} is {{ $value | humanizeDuration }} behind.'

      - alert: AnnalsConsumerFailing
        expr: max by (namespace, prefix, consumer) (annals_consumer_failing{job=~".*annals.*"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The consumer {{ $labels.consumer }} keeps failing.'

      - alert: AnnalsNotificationsRefused
        expr: |
          sum by (namespace, prefix, notifier) (
            increase(annals_notify_posts_total{job=~".*annals.*",result="refused"}[1h])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Messages of the notifier {{ $labels.notifier }} are refused, and dropped.'

  # Leave this group out unless `annals audit serve` runs.
  - name: annals-names
    rules:
      - alert: AnnalsNamesMissing
        expr: max by (namespace, prefix) (annals_unnamed_seconds{job=~".*annals.*"}) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'For {{ $value | humanizeDuration }} of the last hour, the changes of {{ $labels.prefix }} have no user.'

      - alert: AnnalsNamesNeverReceived
        expr: |
          max by (namespace, prefix) (annals_health_read{job=~".*annals.*",part="names"}) == 1
          unless on (namespace, prefix) annals_unnamed_seconds{job=~".*annals.*"}
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'The API server has never told {{ $labels.prefix }} who made a change.'

      # A receiver cannot tell that calls have stopped reaching it, but the API server can.
      - alert: AnnalsWebhookFailing
        expr: sum(rate(apiserver_admission_webhook_fail_open_count{name="who.annals.invalid"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The API server cannot reach the admission webhook of Annals, so changes have no user.
