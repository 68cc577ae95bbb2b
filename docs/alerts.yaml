# Prometheus alert rules for watch mode. For the Prometheus Operator, put them under `spec` in a PrometheusRule.
groups:
  - name: kubectl-volume
    rules:
      - alert: VolumeWatchHasNoLeader
        expr: absent(kubectl_volume_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of watch mode is at work, so no volume grows by itself.
      - alert: VolumeUsageUnreadable
        expr: kubectl_volume_usage_readable == 0 and kubectl_volume_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Watch mode cannot read how full some volumes are. Its log says why.
      - alert: VolumeFullAndNotGrowing
        expr: kubectl_volume_autogrow_stopped > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A full volume does not grow. Run kubectl volume status -A --usage --problems.
      - alert: VolumeClaimBroken
        expr: kubectl_volume_claims{state=~"failed|lost|full"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A claim has failed to grow, is lost, or is full. Run kubectl volume status -A --problems.
      - alert: VolumeClaimWaiting
        expr: kubectl_volume_claims{state=~"deleting|podStuck"} > 0 or kubectl_volume_stuck_pods > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A claim is being deleted, or its pod cannot start. Run kubectl volume status -A --problems.
      - alert: VolumeOperationFailed
        # A counter first appears with the value 1, which `increase` does not see.
        expr: |
          increase(kubectl_volume_operations_total{outcome="failed"}[30m]) > 0
          or (kubectl_volume_operations_total{outcome="failed"} unless kubectl_volume_operations_total offset 30m)
        labels: {severity: warning}
        annotations:
          summary: An operation of watch mode has failed. The workload's events say why.
