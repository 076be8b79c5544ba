# From the repository's root:
#   docker build -f infra/Dockerfile --target cuda -t cropcube:cuda .
#   docker build -f infra/Dockerfile --target cpu -t cropcube:cpu --build-arg TORCH_INDEX=URL .
# URL is the index of CPU wheels that PyTorch's installation page names, or your mirror of it.
# Without it the cpu image works all the same, but carries gigabytes of CUDA libraries.

FROM python:3.11-slim AS base
# libexpat for rasterio's wheel, a font for Chinese names in figures, openssl for Dask's
# certificate, and wget for KubeRay's probes.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-cjk libexpat1 openssl wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 cropcube \
    && install -d -o cropcube /tls
# KubeRay needs Ray's API server, which asks cloud metadata addresses unless it finds this file.
RUN echo "provider: {type: local}" > /home/cropcube/ray_bootstrap_config.yaml
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1 RAY_USAGE_STATS_ENABLED=0
WORKDIR /home/cropcube
COPY constraints.txt /opt/
CMD ["cropcube", "--help"]

FROM base AS wheel
COPY pyproject.toml LICENSE README.md /source/
COPY catalog /source/catalog
COPY models /source/models
COPY pipelines /source/pipelines
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS cuda
# torch's default wheel brings CUDA. The host needs only NVIDIA's driver and container toolkit.
RUN pip install --constraint /opt/constraints.txt torch torchvision
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /opt/constraints.txt "$(ls /wheel/*.whl)[server]" "ray[default]"
USER 1000

FROM base AS cpu
ARG TORCH_INDEX
RUN pip install --constraint /opt/constraints.txt --no-deps \
    ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --constraint /opt/constraints.txt "$(ls /wheel/*.whl)[server]" "ray[default]"
USER 1000
