# docs/operations.md says how to run this image.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package amphour --bin amphour

FROM debian:bookworm-slim
# curl is for the health check. A new volume takes its owner from the directory that it covers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 amphour \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin amphour \
    && install --directory --owner 10001 --group 10001 --mode 0700 /var/lib/amphour
COPY --from=build /source/target/release/amphour /usr/local/bin/amphour

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/amphour
WORKDIR /var/lib/amphour

# Variables rather than flags, so that `docker run IMAGE serve source.json` keeps them.
ENV AMPHOUR_DATA_DIR=/var/lib/amphour/data
ENV AMPHOUR_LISTEN=0.0.0.0:9092
# Beyond loopback HTTP needs a login, and an image must not bring one.
ENV AMPHOUR_HTTP=127.0.0.1:8083
EXPOSE 9092 8083

# The start period is for the recovery after a crash. It ends with the first success. The port may
# have TLS, with a certificate that is not for this address.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30m \
    CMD probe="127.0.0.1:${AMPHOUR_HTTP##*:}/readyz"; \
    curl --fail --silent --show-error --noproxy '*' "http://$probe" \
    || curl --fail --silent --show-error --noproxy '*' --insecure "https://$probe"

ENTRYPOINT ["amphour"]
CMD ["serve"]
