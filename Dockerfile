ARG BUILD_IMAGE=rust:1.95-slim-bookworm

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src ./src
# Linked statically, so that the final image needs no libc. Naming the target keeps that flag away
# from build scripts and macros.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin autoscale --target "$target" \
    && cp "target/$target/release/autoscale" /autoscale

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /autoscale /autoscale
USER 65532:65532
ENTRYPOINT ["/autoscale"]
