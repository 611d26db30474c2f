name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  run:
    runs-on: ubuntu-24.04
    # The tests are kept passing on Debian 12, as root.
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install what a checkout and .ci/run need first
        run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git make python3
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
