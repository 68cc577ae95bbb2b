# The image for `kubectl volume watch`: one static binary and nothing else. See docs/watch-install.md.

FROM rust:1.95-slim AS build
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
