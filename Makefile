# make book        execute the chapters, on real frames where present, into _build/html
# make test        run every test; ARGS="tests/data -x" goes to pytest
# make lint        ruff and mypy
# make notebooks   rewrite each .ipynb from its .py, with no data; CHAPTERS="01 03" picks some
# make env         only create .venv/, which the others do on first use
#
# EXTRAS=nnunet adds nnU-Net. PYTHON=path uses an environment of your own instead of .venv/.
# For a GPU, start with `make env CONDA= TORCH=auto`: it takes the PyTorch that fits the driver.

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
TORCH := cpu
PYTHON := $(CURDIR)/.venv/bin/python
READY := $(if $(filter file,$(origin PYTHON)),.venv/.installed$(EXTRAS))
comma := ,

# The chapters' kernel is this environment's, whatever else the user has registered.
export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: book test lint notebooks env

book: $(READY)
	"$(PYTHON)" -c "from jupyter_book.cli.main import main; main()" build . --all --warningiserror --keep-going

test: $(READY)
	OMP_NUM_THREADS=1 "$(PYTHON)" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(READY)
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m mypy

notebooks: $(READY)
	"$(PYTHON)" -m capsulelib.book.notebooks $(if $(CHAPTERS),$(foreach name,$(CHAPTERS),notebooks/$(basename $(notdir $(name)))*.py),notebooks/*.py)

env: $(READY)

.venv/.created: environment.yml
	@if [ -f $@ ]; then rm -rf .venv; elif [ -e .venv ]; then \
		echo ".venv/ is unfinished or your own: remove it, or pass PYTHON=.venv/bin/python."; exit 1; fi
ifneq ($(CONDA),)
	"$(CONDA)" env create --yes --prefix "$(CURDIR)/.venv" --file environment.yml
else
	python3 -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or newer is needed.')"
	python3 -m venv .venv
	@# pip alone would take the CUDA build on Linux; uv knows where the others are.
	"$(PYTHON)" -m pip install uv
	"$(PYTHON)" -m uv pip install --python "$(PYTHON)" --torch-backend $(TORCH) torch torchvision
endif
	touch $@

# Installing compiles the engine, so it is done again when a C source changes.
.venv/.installed$(EXTRAS): .venv/.created pyproject.toml $(wildcard setup.py) \
		$(shell find firmware capsulelib -name '*.[chS]' 2>/dev/null)
	"$(PYTHON)" -m pip install --quiet --editable ".[book,bench,teachers,test$(addprefix $(comma),$(EXTRAS))]"
	"$(PYTHON)" -c "import matplotlib.font_manager"  # its first import prints a warning
	touch $@ .venv/.installed
