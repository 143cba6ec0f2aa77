# Publishes the image, the chart and the binaries of a tag like v0.1.0.
# Checked with actionlint, and never run: try it in a fork first.
#
# It needs the variable REGISTRY (a host and a path, like HOST/team) and the secrets
# REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
concurrency: release-${{ github.ref }}
defaults:
  run:
    shell: bash
env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Compare the tag with the versions in the source
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" jobs/chart/Chart.yaml
          grep -Fx "appVersion: $version" jobs/chart/Chart.yaml
      - name: Install the manifest's Rust
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile default
          rustup default "$rust"
      - run: .ci/run

  # The Linux binaries are those of the image.
  linux:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build the image, and run it
        run: |
          docker build --tag "autoscale:$ARCH" .
          docker run --rm --read-only --network none "autoscale:$ARCH" simulate
          docker save --output "image-$ARCH.tar" "autoscale:$ARCH"
          docker cp "$(docker create "autoscale:$ARCH"):/autoscale" autoscale
          tar -czf "autoscale-linux-$ARCH.tar.gz" autoscale LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: |
            image-*.tar
            autoscale-*.tar.gz

  macos:
    needs: check
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build the binary, and run it
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          cargo "+$rust" build --release --locked --bin autoscale
          cp target/release/autoscale .
          ./autoscale simulate
          tar -czf autoscale-darwin-arm64.tar.gz autoscale LICENSE
      - uses: actions/upload-artifact@v4
        with: {name: darwin-arm64, path: autoscale-darwin-arm64.tar.gz}

  # Nothing is published unless everything has been built.
  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Sign in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv PASSWORD | docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
          printenv PASSWORD | helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin
      - name: Push the image
        run: |
          image="$REGISTRY/autoscale:${GITHUB_REF_NAME#v}"
          for arch in amd64 arm64; do
            docker load --input "dist/image-$arch.tar"
            docker tag "autoscale:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, pointed at that image
        run: |
          sed -i "s|^  repository: autoscale$|  repository: $REGISTRY/autoscale|" jobs/chart/values.yaml
          helm lint --strict jobs/chart
          helm package jobs/chart --destination dist
          helm push dist/autoscale-*.tgz "oci://$REGISTRY/charts"
      - name: Create the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum autoscale-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes autoscale-* SHA256SUMS
