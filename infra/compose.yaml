# Dask, Ray, S3 storage and the catalog server on one machine. docs/clusters.md has the commands.
# The three secrets have no defaults. Only ports 8333 (S3) and 8000 (catalog) leave the network,
# and only to this machine.
name: cropcube

x-storage: &storage
  AWS_ENDPOINT: http://gate:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: cropcube
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it to a random secret}

x-dask: &dask
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/tls.key

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_TOKEN:?set it to a random secret}

x-cropcube: &cropcube
  image: cropcube:cpu
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes:
    - tls:/tls
    - ${JOBS:?set it to the absolute path of a folder with your job file}:/jobs:ro

services:
  gate:
    image: caddy:2.11
    restart: unless-stopped
    command:
      - sh
      - -c
      - >-
        CATALOG_PASSWORD_HASH=$$(echo "$$CATALOG_PASSWORD" | caddy hash-password)
        && export CATALOG_PASSWORD_HASH && exec caddy run --config /etc/caddy/Caddyfile
    environment:
      CATALOG_PASSWORD: ${CATALOG_PASSWORD:?set it to a password for the user cropcube}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
    ports:
      - 127.0.0.1:8333:8333
      - 127.0.0.1:8000:8000

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    network_mode: service:gate
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.port=8334 -s3.port.iceberg=0
    environment: *storage
    volumes:
      - storage:/data

  bucket:
    <<: *cropcube
    restart: "no"
    # SeaweedFS makes a bucket when something is put into it.
    command:
      - python
      - -c
      - |
        from cropcube_catalog.paths import path_of, write_bytes
        write_bytes(path_of("s3://results/.made"), b"")
    environment:
      <<: *storage
      CROPCUBE_RETRIES: "100"  # while the storage starts
    depends_on: [storage]

  catalog:
    <<: *cropcube
    # It ends, and is started again, until a run has published.
    network_mode: service:gate
    command: cropcube serve ${OUTPUT:-s3://results/run} --port 8001
    environment:
      <<: *storage
      AWS_ENDPOINT: http://127.0.0.1:8334

  certificate:
    <<: *cropcube
    build: {context: .., dockerfile: infra/Dockerfile, target: cpu, args: [TORCH_INDEX]}
    restart: "no"
    command:
      - sh
      - -c
      - >-
        test -e /tls/tls.crt || openssl req -x509 -newkey rsa:2048 -nodes -days 3650
        -subj /CN=dask -keyout /tls/tls.key -out /tls/tls.crt

  dask-scheduler:
    <<: *cropcube
    # Dask's HTTP server has no password, and runs even without the dashboard.
    command: dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *dask
    depends_on:
      certificate: {condition: service_completed_successfully}

  dask-worker:
    <<: *cropcube
    command: >-
      dask worker tls://dask-scheduler:8786 --nthreads 2
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment:
      <<: [*storage, *dask]
    depends_on: [dask-scheduler, storage]
    deploy: {replicas: 2}

  ray-head:
    <<: *cropcube
    command: >-
      python -m cropcube.engines.ray_node --head --port=6379 --ray-client-server-port=10001
      --num-cpus=0 --object-store-memory=100000000 --block
    environment:
      <<: [*storage, *ray]
    shm_size: 256m

  ray-worker: &ray-worker
    <<: *cropcube
    command: >-
      python -m cropcube.engines.ray_node --address=ray-head:6379
      --object-store-memory=100000000 --block
    environment:
      <<: [*storage, *ray]
    shm_size: 256m
    depends_on: [ray-head, storage]

  ray-gpu-worker:
    <<: *ray-worker
    profiles: [gpu]
    image: cropcube:cuda
    build: {context: .., dockerfile: infra/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  run:
    <<: *cropcube
    profiles: [run]
    restart: "no"
    entrypoint: >-
      cropcube run --dask tls://dask-scheduler:8786 --ray ray://ray-head:10001
      --output ${OUTPUT:-s3://results/run}
    command: /jobs/job.toml
    environment:
      <<: [*storage, *dask, *ray]
    depends_on:
      bucket: {condition: service_completed_successfully}
      dask-worker: {condition: service_started}
      ray-worker: {condition: service_started}

volumes:
  storage:
  tls:
