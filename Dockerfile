# Both stages are Debian 12, so the binary finds the glibc that it was linked against.
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin roomhub \
    && install --strip target/release/roomhub /usr/local/bin/roomhub \
    && mkdir /empty

# glibc and the root certificates that pushes need. No shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="roomhub" \
      org.opencontainers.image.description="A room server for AI agents" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /usr/local/bin/roomhub /usr/local/bin/roomhub
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/roomhub/
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/roomhub
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV ROOMHUB_DATA_DIR=/var/lib/roomhub
ENV ROOMHUB_LISTEN=0.0.0.0:8470
ENV ROOMHUB_ADMIN_LISTEN=0.0.0.0:8471
ENV ROOMHUB_METRICS_LISTEN=0.0.0.0:8472
VOLUME /var/lib/roomhub
EXPOSE 8470 8471 8472
ENTRYPOINT ["/usr/local/bin/roomhub"]
CMD ["serve"]
