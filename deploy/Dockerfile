# One image for the head, the workers and the job. From the repository's root:
#     docker build -f deploy/Dockerfile -t postprob .
# For another release of Ray, add --build-arg RAY_VERSION=2.56.0, and set the same rayVersion in rayjob.yaml.
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml README.md ./
COPY primitives primitives
COPY actors actors
COPY pipeline pipeline
ARG RAY_VERSION=2.61.0
RUN pip install --no-cache-dir . "ray[default]==$RAY_VERSION"

RUN useradd --create-home --uid 1000 postprob
USER 1000
WORKDIR /home/postprob
ENV NUMBA_CACHE_DIR=/home/postprob/.cache/numba RAY_USAGE_STATS_ENABLED=0
COPY deploy/job job
