# The image that runs watch mode and copies data for `migrate`. See docs/install.md.
#
# `--build-context build=DIR` replaces the first stage with a folder. The GitHub workflow does that, so that the
# image holds the binary of the release. packaging/src/image.rs makes the same image without Docker.

FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS=-Ctarget-feature=+crt-static \
        cargo build --release --locked --package kubectl-volume --target "$target" \
    && cp "target/$target/release/kubectl-volume" /kubectl-volume

FROM scratch
COPY --from=build /kubectl-volume /kubectl-volume
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/kubectl-volume"]
