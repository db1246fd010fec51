# conda-forge gives the book's tools and a PyTorch without CUDA's gigabytes.
# pip adds the project, and with it the rest of pyproject.toml: Open3D, esptool and others.
name: capsule
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - torchvision=0.28
  - jupyter-book>=1.0.4,<2 # version 2 ignores _config.yml
  - jupytext
  - papermill
  - nbval
  - scikit-learn
  - matplotlib-base
  - pip
  - pip:
      - --editable .[test]
