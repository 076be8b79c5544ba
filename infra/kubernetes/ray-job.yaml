# What is left after dask-job.yaml: training and the map on GPUs, then the rest on the head.
# It needs KubeRay 1.6 or later, the secret cropcube and your job and images: see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cropcube
spec:
  entrypoint: cropcube run --ray auto s3://YOUR_BUCKET/job.toml
  backoffLimit: 2  # a new cluster each time, which goes on where the last one stopped
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # the operator makes the token and gives it to every pod
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0", object-store-memory: "100000000"}
      template:
        metadata: &labelled
          labels: {cropcube: ray}
        spec:
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true}
          containers:
            - name: head
              image: cropcube:cpu
              envFrom: &secrets
                - secretRef: {name: cropcube}
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {object-store-memory: "100000000"}
        template:
          metadata: *labelled
          spec:
            automountServiceAccountToken: false
            securityContext: {runAsNonRoot: true}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: cropcube:cuda
                envFrom: *secrets
                resources:
                  requests: {cpu: "7", memory: 24Gi}
                  limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
---
# Ray's metrics ask for no token. Other pods reach only the job API, which does.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cropcube-ray
spec:
  podSelector: &ray
    matchLabels: {cropcube: ray}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: *ray}]
    - ports: [{protocol: TCP, port: 8265}]
