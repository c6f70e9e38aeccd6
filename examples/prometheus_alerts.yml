# Prometheus alerting rules for `fourfold watch --serve`. List this file under rule_files.
groups:
  - name: fourfold
    rules:
      # The monitor's own rules wait for late labels, so prefer them to thresholds here.
      - alert: ModelGotWorse
        expr: fourfold_alerts_firing > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.rule }} is firing"

      # A threshold on the newest window needs both guards: few rows are noisy, and the labels
      # that come first may be unlike the rest.
      - alert: ModelAccuracyLow
        expr: |
          fourfold_window_metric{metric="accuracy"} < 0.8
            and ignoring (metric) fourfold_window_rows >= 200
            and ignoring (metric) fourfold_window_coverage_ratio >= 0.9
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "Accuracy is {{ $value | humanizePercentage }}"

      - alert: EstimateRefuted
        expr: fourfold_estimate_trusted == 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "Labels show that the scores no longer mean what they did in the baseline"

      - alert: LabelsUnmatched
        expr: fourfold_labels_unmatched == 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "Many labels find no prediction. Does another worker hold them?"

      # A metric that is undefined has no series and fires nothing, so silence needs its own rules.
      - alert: PredictionsStopped
        expr: fourfold_stale == 1 or fourfold_source_connected == 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "No predictions are reaching the monitor"

      - alert: MonitorDown
        expr: absent(fourfold_rows_total)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "No monitor is being scraped"

      - alert: EventsSkipped
        expr: |
          sum without (reason) (rate(fourfold_skipped_total{reason!="ignored"}[15m]))
            > 0.05 * rate(fourfold_rows_total[15m])
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "Over 5% of events are malformed, unlabelled or otherwise skipped"

      - alert: EventsLost
        expr: |
          increase(fourfold_skipped_total{reason="lost"}[15m]) > 0
            or increase(fourfold_gaps_total[15m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: "A source dropped events before the monitor had read them"

      - alert: MonitorStateNotSaved
        expr: time() - fourfold_state_saved_timestamp_seconds > 600
        labels:
          severity: ticket
        annotations:
          summary: "The state has not been saved for ten minutes. Is the disk full?"
