# Each year's run, in one pod with embedded engines. It needs the secret cropcube and your job
# and image: see docs/clusters.md. For clusters that are always there, add --dask and --ray.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cropcube-yearly
spec:
  schedule: "0 3 1 12 *"  # 1 December: the season ends in October, and scenes come weeks late
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 2419200  # 28 days, so a late start is still in the same year
  jobTemplate:
    spec:
      backoffLimit: 5
      podFailurePolicy:
        rules:
          # A machine that was taken away costs no attempt.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          # Bad input would fail in the same way again.
          - action: FailJob
            onExitCodes: {containerName: run, operator: In, values: [2]}
          # Failed, partly failed or stopped: the next attempt keeps the finished tiles.
          - action: Count
            onExitCodes: {containerName: run, operator: In, values: [1, 3, 143]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true}
          containers:
            - name: run
              image: cropcube:cpu
              command: [sh, -c, "exec cropcube run s3://YOUR_BUCKET/job.toml --years `date -u +%Y`"]
              envFrom:
                - secretRef: {name: cropcube}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
              resources:
                requests: {cpu: "16", memory: 32Gi}
                limits: {cpu: "16", memory: 32Gi}
          volumes:
            - name: shm  # for Ray's object store
              emptyDir: {medium: Memory, sizeLimit: 256Mi}
