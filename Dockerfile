FROM python:3.13.7-slim-trixie AS base
# 999 is the PostgreSQL image's user. Every container runs as it, so that they can read what setup writes.
RUN groupadd --gid 999 dropless \
    && useradd --uid 999 --gid 999 --create-home dropless \
    && apt-get update \
    && apt-get install --yes --no-install-recommends curl mosquitto postgresql-client \
    && rm -rf /var/lib/apt/lists/*

# The checkout with every server, for `make test`.
FROM base AS test
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /source
COPY . .
RUN make test-packages .venv/.dev
CMD ["make", "test"]

FROM base AS dropless
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir /source
# A new volume takes its owner from the folder that it is mounted on.
RUN install --directory --owner dropless --group dropless --mode 700 \
    /stack /stack/data /stack/data/kafka /stack/data/postgres /stack/data/prometheus /stack/data/grafana
USER 999:999
ENV DROPLESS_DIR=/stack
WORKDIR /stack
CMD ["dropless", "--help"]
