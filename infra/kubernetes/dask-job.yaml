# The composite, on CPU machines. It needs the Dask operator, the secrets cropcube and
# cropcube-dask, and your job and image: see docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: cropcube
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user {runAsNonRoot: true, fsGroup: 1000}
      volumes: &volumes
        - name: tls
          secret: {secretName: cropcube-dask, defaultMode: 288}  # 0440
      containers:
        - name: run
          image: &image cropcube:cpu
          command:
            [cropcube, run, "s3://YOUR_BUCKET/job.toml", --step=composite,
             --dask=$(DASK_SCHEDULER_ADDRESS)]
          envFrom: &secrets
            - secretRef: {name: cropcube}
          env: &tls
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://cropcube-scheduler:8786"}
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /tls/tls.key}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
      # The operator starts this pod with the scheduler's, which may have to wait for a machine.
      initContainers:
        - name: wait
          image: *image
          command:
            - bash
            - -c
            - until (exec 3<>/dev/tcp/cropcube-scheduler/8786) 2>/dev/null; do sleep 2; done
  cluster:
    spec:
      scheduler:
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: cropcube, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              # Dask's HTTP server has no password, and runs even without the dashboard.
              command:
                [dask, scheduler, --protocol=tls, --port=8786,
                 --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              env: *tls
              volumeMounts: *mounts
              ports:
                - {name: tcp-comm, containerPort: 8786}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
              resources:
                requests: {cpu: "1", memory: 2Gi}
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              command:
                [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name=$(DASK_WORKER_NAME), --nthreads=4,
                 --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              envFrom: *secrets
              env: *tls
              volumeMounts: *mounts
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {memory: 8Gi}
