# Prometheus rules for several monitors of one model. List this file under rule_files.
#
# A mean of the workers' F1 is not the fleet's F1, but their counts add up. The workers must share
# a job and a --name. The label `span` is "window", "labelled" or "total".
groups:
  - name: fourfold-fleet
    rules:
      - record: fourfold:tp
        expr: sum by (job, monitor, span, label) (fourfold_outcomes{outcome="tp"})
      - record: fourfold:fp
        expr: sum by (job, monitor, span, label) (fourfold_outcomes{outcome="fp"})
      - record: fourfold:fn
        expr: sum by (job, monitor, span, label) (fourfold_outcomes{outcome="fn"})

      # No value is better than a wrong one: there is none while a worker is down, or has more
      # classes than it exports.
      - record: fourfold:whole_tp
        expr: |
          fourfold:tp
            unless on (job) (up == 0)
            unless on (job, monitor, span) (fourfold_outcomes_omitted > 0)

      - record: fourfold:precision
        expr: fourfold:whole_tp / (fourfold:tp + fourfold:fp > 0)
      - record: fourfold:recall
        expr: fourfold:whole_tp / (fourfold:tp + fourfold:fn > 0)
      - record: fourfold:f1
        expr: 2 * fourfold:whole_tp / (2 * fourfold:tp + fourfold:fp + fourfold:fn > 0)

      # Each worker's window ends at its own newest event. At 0, they all cover the same time.
      - record: fourfold:window_spread_seconds
        expr: |
          max by (job, monitor) (fourfold_window_end_timestamp_seconds)
            - min by (job, monitor) (fourfold_window_end_timestamp_seconds)
      # Likewise for span="labelled": a worker whose labels are slower is at an older window.
      - record: fourfold:labelled_spread_seconds
        expr: |
          max by (job, monitor) (fourfold_labelled_end_timestamp_seconds)
            - min by (job, monitor) (fourfold_labelled_end_timestamp_seconds)

      - alert: FleetF1Low
        expr: |
          fourfold:f1{span="labelled"} < 0.8
            and fourfold:tp + fourfold:fn >= 100
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "F1 for {{ $labels.label }} is {{ $value | humanize }} over all workers"

      - alert: FleetIncomplete
        expr: up == 0 and on (job) max_over_time(fourfold_rows_total[1d])
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.instance }} is down, so the fleet has no metrics"
