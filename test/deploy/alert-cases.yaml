# Unit tests for promtool. alerts.test.ts puts the rules beside a copy of this file. A sample is a minute.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one process that can read the registry is enough
    interval: 1m
    input_series:
      - series: 'annals_health_read{namespace="annals",job="annals-gateway",prefix="/annals",part="history"}'
        values: '1x9 0x60'
      - series: 'annals_health_read{namespace="annals",job="annals-mirror",prefix="/annals",part="history"}'
        values: '1x29 stale'
      - series: 'up{namespace="annals",job="annals-mirror",instance="10.0.0.1:8080"}'
        values: '1x29 0x40'
      - series: 'up{namespace="annals",job="other",instance="10.0.0.2:80"}'
        values: '0x70'
    alert_rule_test:
      - { alertname: AnnalsDown, eval_time: 29m }
      - alertname: AnnalsDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: 'No process of Annals can read the registry.' }
      - { alertname: AnnalsProcessDown, eval_time: 40m }
      - alertname: AnnalsProcessDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: { namespace: annals, job: annals-mirror, instance: '10.0.0.1:8080', severity: warning }
            exp_annotations: { summary: 'annals-mirror at 10.0.0.1:8080 does not answer.' }

  - name: gauges that no process can read
    interval: 1m
    input_series:
      - series: 'annals_health_read{namespace="annals",job="annals-gateway",prefix="/annals",part="etcd"}'
        values: '0x90'
      - series: 'annals_health_read{namespace="annals",job="annals-mirror",prefix="/annals",part="etcd"}'
        values: '1x40 0x50'
    alert_rule_test:
      - { alertname: AnnalsHealthUnknown, eval_time: 40m }
      - alertname: AnnalsHealthUnknown
        eval_time: 80m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, part: etcd, severity: warning }
            exp_annotations: { summary: 'The gauges of etcd cannot be read for /annals, so their alerts cannot fire.' }

  - name: a mirror that takes over is no fault, but one that stays stale is
    interval: 1m
    input_series:
      - series: 'annals_gateway_live{namespace="annals",job="annals-gateway",cluster="default"}'
        values: '1x5 0x3 1x5 0x20'
    alert_rule_test:
      - { alertname: AnnalsMirrorStale, eval_time: 20m }
      - alertname: AnnalsMirrorStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: { namespace: annals, cluster: default, severity: critical }
            exp_annotations: { summary: 'Changes to the cluster default are not all being recorded.' }

  - name: short history is a fault only while it is being cut
    interval: 1m
    input_series:
      - series: 'annals_history_span_seconds{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '7200x60'
      - series: 'annals_history_max_age_seconds{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '604800x60'
      - series: 'annals_history_oldest_revision{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '0x30 500+100x30'
      - series: 'annals_history_span_seconds{namespace="annals",job="annals-gateway",prefix="/new"}'
        values: '0+60x60'
      - series: 'annals_history_max_age_seconds{namespace="annals",job="annals-gateway",prefix="/new"}'
        values: '604800x60'
      - series: 'annals_history_oldest_revision{namespace="annals",job="annals-gateway",prefix="/new"}'
        values: '0x60'
      - series: 'annals_history_span_seconds{namespace="annals",job="annals-gateway",prefix="/just-archived"}'
        values: '7200+60x60'
      - series: 'annals_history_max_age_seconds{namespace="annals",job="annals-gateway",prefix="/just-archived"}'
        values: '34560000x60'
      - series: 'annals_history_oldest_revision{namespace="annals",job="annals-gateway",prefix="/just-archived"}'
        values: '900x60'
      - series: 'annals_history_span_seconds{namespace="annals",job="annals-gateway",prefix="/cut-by-age"}'
        values: '604800x60'
      - series: 'annals_history_max_age_seconds{namespace="annals",job="annals-gateway",prefix="/cut-by-age"}'
        values: '604800x60'
      - series: 'annals_history_oldest_revision{namespace="annals",job="annals-gateway",prefix="/cut-by-age"}'
        values: '500+100x60'
    alert_rule_test:
      - { alertname: AnnalsHistoryShort, eval_time: 30m }
      - alertname: AnnalsHistoryShort
        eval_time: 60m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: warning }
            exp_annotations:
              { summary: 'The history of /annals is cut to 2h 0m 0s, under half of what retention asks.' }

  - name: two processes that tell of one backlog raise one alert
    interval: 1m
    input_series:
      - series: 'annals_archive_backlog_seconds{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '60x20 60+60x30'
      - series: 'annals_archive_backlog_seconds{namespace="annals",job="annals-mirror",prefix="/annals"}'
        values: '60x20 60+60x30'
    alert_rule_test:
      - { alertname: AnnalsArchiveBehind, eval_time: 20m }
      - alertname: AnnalsArchiveBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: warning }
            exp_annotations: { summary: 'The archive of /annals lacks the last 20m 0s of history.' }

  - name: a large file that is mostly free is no fault
    interval: 1m
    input_series:
      - series: 'annals_etcd_quota_bytes{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '1000x60'
      - series: 'annals_etcd_file_bytes{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '880x60'
      - series: 'annals_etcd_used_bytes{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '300x20 700x40'
      - series: 'annals_etcd_alarms{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '0x50 1x10'
    alert_rule_test:
      - { alertname: AnnalsEtcdFillingUp, eval_time: 20m }
      - alertname: AnnalsEtcdFillingUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: warning }
            exp_annotations: { summary: 'The etcd of /annals uses 70% of its quota.' }
      - { alertname: AnnalsEtcdAlarm, eval_time: 50m }
      - alertname: AnnalsEtcdAlarm
        eval_time: 55m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: critical }
            exp_annotations: { summary: 'The etcd of /annals has raised an alarm, and refuses writes.' }

  - name: only the consumer that is stuck is named
    interval: 1m
    input_series:
      - series: 'annals_consumer_lag_seconds{namespace="annals",job="annals-gateway",prefix="/annals",consumer="billing"}'
        values: '0+60x30'
      - series: 'annals_consumer_lag_seconds{namespace="annals",job="annals-gateway",prefix="/annals",consumer="shop"}'
        values: '5x30'
      - series: 'annals_consumer_failing{namespace="annals",job="annals-gateway",prefix="/annals",consumer="billing"}'
        values: '1x30'
      - series: 'annals_consumer_failing{namespace="annals",job="annals-gateway",prefix="/annals",consumer="shop"}'
        values: '1x3 0x27'
    alert_rule_test:
      - { alertname: AnnalsConsumerBehind, eval_time: 10m }
      - alertname: AnnalsConsumerBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, consumer: billing, severity: warning }
            exp_annotations: { summary: 'The consumer billing is 20m 0s behind.' }
      - { alertname: AnnalsConsumerFailing, eval_time: 3m }
      - alertname: AnnalsConsumerFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, consumer: billing, severity: warning }
            exp_annotations: { summary: 'The consumer billing keeps failing.' }

  - name: a post that is tried again is no fault, but one that is dropped is
    interval: 1m
    input_series:
      - series: 'annals_notify_posts_total{namespace="annals",job="annals-notify-shop",prefix="/annals",notifier="shop",result="failed"}'
        values: '0+1x30'
      - series: 'annals_notify_posts_total{namespace="annals",job="annals-notify-shop",prefix="/annals",notifier="shop",result="refused"}'
        values: '0x20 1x10'
    alert_rule_test:
      - { alertname: AnnalsNotificationsRefused, eval_time: 20m }
      - alertname: AnnalsNotificationsRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, notifier: shop, severity: warning }
            exp_annotations: { summary: 'Messages of the notifier shop are refused, and dropped.' }

  - name: a restart of the receiver is no fault, but an outage is
    interval: 1m
    input_series:
      - series: 'annals_health_read{namespace="annals",job="annals-gateway",prefix="/annals",part="names"}'
        values: '1x90'
      - series: 'annals_unnamed_seconds{namespace="annals",job="annals-gateway",prefix="/annals"}'
        values: '30x59 0+60x30'
    alert_rule_test:
      - { alertname: AnnalsNamesMissing, eval_time: 59m }
      - alertname: AnnalsNamesMissing
        eval_time: 80m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: warning }
            exp_annotations: { summary: 'For 20m 0s of the last hour, the changes of /annals have no user.' }
      - { alertname: AnnalsNamesNeverReceived, eval_time: 80m }

  - name: a webhook that has never worked
    interval: 1m
    input_series:
      - series: 'annals_health_read{namespace="annals",job="annals-gateway",prefix="/annals",part="names"}'
        values: '1x90'
      - series: 'apiserver_admission_webhook_fail_open_count{name="who.annals.invalid"}'
        values: '0x10 3x30 4+5x50'
      - series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}'
        values: '0+5x90'
    alert_rule_test:
      - alertname: AnnalsNamesNeverReceived
        eval_time: 70m
        exp_alerts:
          - exp_labels: { namespace: annals, prefix: /annals, severity: warning }
            exp_annotations: { summary: 'The API server has never told /annals who made a change.' }
      - { alertname: AnnalsWebhookFailing, eval_time: 30m }
      - alertname: AnnalsWebhookFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              { summary: 'The API server cannot reach the admission webhook of Annals, so changes have no user.' }
