# Checked with actionlint. It has not yet run on GitHub.
name: book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          sudo apt-get update
          sudo apt-get install -y gcc-xtensa-lx106 binutils-xtensa-lx106 qemu-user libgl1 libegl1 libusb-1.0-0
          sudo apt-get install -y gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      # This runner has no real frames, and CI=true would fail the tests that skip without them.
      - run: env -u CI make lint test EXTRAS=nnunet

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    env:
      CAPSULE_DATA: ${{ github.workspace }}/.data
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          sudo apt-get update
          sudo apt-get install -y gcc-xtensa-lx106 binutils-xtensa-lx106 qemu-user libgl1 libegl1 libusb-1.0-0
      - uses: actions/cache@v4
        with:
          path: .data
          key: kvasir-capsule-${{ hashFiles('capsulelib/data/fetch.py') }}
      - run: make env
      # Only Kvasir-Capsule: its licence lets the published pages show its frames, with credit.
      - run: .venv/bin/capsule data fetch kvasir-capsule
      - run: make book
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html
      - id: deploy
        uses: actions/deploy-pages@v4
