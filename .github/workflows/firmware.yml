# It has not yet run on GitHub.
name: firmware

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        options:
          - ""
          - --board xiao-sense --camera --display
          - --board s3-eye --camera --display --exposure 300 --gain 4
          - --board freenove --camera
          - --board devkitc --display
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make env
      - run: .venv/bin/capsule firmware generate --out project ${{ matrix.options }}
      - name: Build with ESP-IDF
        run: >-
          docker run --rm -v "$PWD/project:/project" -w /project -u "$UID" -e HOME=/tmp
          espressif/idf:v5.5.5 idf.py build size
      # Espressif's QEMU has no camera or display. It never exits, and shows the UART's text.
      - name: Boot under QEMU, and pass the self-check of the joint model's three maps
        if: matrix.options == ''
        run: |
          docker run --rm -v "$PWD/project:/project" -w /project -u "$UID" -e HOME=/tmp \
            espressif/idf:v5.5.5 timeout 300 idf.py qemu | tee boot.log
          test "$(grep -c 'vector kernels agree' boot.log)" = 3
      - name: Build with PlatformIO
        run: |
          pipx install platformio
          .venv/bin/capsule firmware generate --out platformio-project ${{ matrix.options }}
          pio run --project-dir platformio-project
