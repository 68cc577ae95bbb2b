name: Build

# Builds and smoke-tests everything that a release holds, and publishes nothing. The release workflow calls it for tags.
on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:
    inputs:
      image:
        description: The name under which the image will be published. It becomes the default of every binary.
        type: string
        required: true

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # Each target builds on its own kind of machine, so that the binary can be started there.
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, image: amd64 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, image: arm64 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      IMAGE: ${{ inputs.image }}
    steps:
      - name: Keep the line endings of the completion scripts
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      # Without an image the variable stays unset, because the compiler would take an empty value for a name.
      - name: Set the default image
        if: inputs.image
        run: echo "KUBECTL_VOLUME_DEFAULT_IMAGE=$IMAGE" >> "$GITHUB_ENV"
      - name: Build and smoke-test the archive
        run: cargo run --locked -p packaging -- --target "$TARGET" --smoke-test
      - name: Check that the binary names the default image
        if: inputs.image
        run: LC_ALL=C grep -qF "$IMAGE" dist/unpacked/kubectl-volume*
      - name: Build and smoke-test the image
        if: matrix.image
        env:
          ARCH: ${{ matrix.image }}
        run: |
          docker build --build-context build=dist/unpacked --tag "kubectl-volume:$ARCH" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          docker run --rm "kubectl-volume:$ARCH" version
          docker run --rm --user 12345 --cap-drop ALL --read-only --tmpfs /target:mode=1777 "kubectl-volume:$ARCH" \
            mover v1 check --target=/target --mark=smoke --report=/dev/null
          docker save --output "dist/image-$ARCH.tar" "kubectl-volume:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*.tar.gz
            dist/image-*.tar
          if-no-files-found: error
          retention-days: 7
