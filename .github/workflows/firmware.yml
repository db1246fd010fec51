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
        options: ["", "--camera --display"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Generating needs no PyTorch.
      - run: pip install numpy pillow safetensors scipy tqdm && pip install --no-deps .
      - run: capsule firmware generate --out project ${{ matrix.options }}
      - name: Build with ESP-IDF
        run: >-
          docker run --rm -v "$PWD/project:/project" -w /project -u "$UID" -e HOME=/tmp
          espressif/idf:v5.5.5 idf.py build size
      - name: Build with PlatformIO
        run: |
          pip install platformio
          capsule firmware generate --out platformio-project ${{ matrix.options }}
          pio run --project-dir platformio-project
