# From the checkout's root (docs/guides/install.md has more):
#   docker build -f deploy/Dockerfile --build-arg PARLEY_COMMIT=$(git rev-parse --short=12 HEAD) -t parley .
FROM debian:12-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl python3 tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY . /src
ARG PARLEY_COMMIT
RUN --mount=type=cache,target=/root/.cache/parley /src/dev wheel /dist
RUN python3 -m venv /opt/parley && /opt/parley/bin/pip install --no-index /dist/*.whl

FROM base
# Speech output needs `--build-arg EXTRA_PACKAGES=espeak-ng`, a program under the GPL.
ARG EXTRA_PACKAGES
RUN apt-get update \
    && apt-get install --yes --no-install-recommends $EXTRA_PACKAGES \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/parley /opt/parley
RUN useradd --uid 10001 --user-group --home-dir /var/cache/parley --shell /usr/sbin/nologin parley \
    && install -d -o parley -g parley /var/cache/parley \
    && ln -s /opt/parley/bin/parley /usr/local/bin/parley
# Without --host, the server listens on PARLEY_SERVE_HOST, and needs --api-key-file or --no-api-key.
ENV PARLEY_CACHE=/var/cache/parley HF_HOME=/var/cache/parley/huggingface PARLEY_SERVE_HOST=0.0.0.0
# The default model takes about 3.5 GB here.
VOLUME /var/cache/parley
USER 10001:10001
EXPOSE 8000 8001 8002
# The ports open once the models have been downloaded and loaded.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15m \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/health"]
# As process 1, Parley would not be stopped by a signal until it had loaded its models.
ENTRYPOINT ["tini", "--", "parley"]
CMD ["serve"]
