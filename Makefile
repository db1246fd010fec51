# make book        execute the chapters, on real frames where present, into _build/html
# make reproduce   run the papers' chapters yourself, into OUT/html and OUT/scoreboard.csv
# make test        run every test; ARGS="tests/data -x" goes to pytest
# make lint        ruff and mypy
# make notebooks   rewrite each .ipynb from its .py, with no data; CHAPTERS="01 03" picks some
# make picture     draw the front page's picture again
# make env         only create .venv/, which the others do on first use
#
# `make reproduce` takes CHAPTERS and the five variables below: see book/reference/parameters.md.
# EXTRAS=nnunet adds nnU-Net. PYTHON=path uses an environment of your own instead of .venv/.
# For a GPU, start with `make env CONDA= TORCH=auto`: it takes the PyTorch that fits the driver.

OUT ?= runs
MODE ?= train
BUDGET ?= cpu
DEVICE ?= cpu
SEED ?= 0

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
TORCH := cpu
PYTHON := $(CURDIR)/.venv/bin/python
READY := $(if $(filter file,$(origin PYTHON)),.venv/.installed$(EXTRAS))
comma := ,
BUILD = "$(PYTHON)" -c "from jupyter_book.cli.main import main; main()" build . --all --warningiserror --keep-going

# The chapters' kernel is this environment's, whatever else the user has registered.
export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: book reproduce test lint notebooks picture env

book: $(READY)
	$(BUILD)

# A notebook gets its name only when it is whole. Training resumes from its own checkpoints.
reproduce: export CAPSULE_RUN = $(patsubst ~/%,$(HOME)/%,$(OUT))
reproduce: export TQDM_MININTERVAL = 5
reproduce: $(READY)
	@"$(PYTHON)" book/scripts/plan.py --out="$$CAPSULE_RUN" --mode="$(MODE)" --budget="$(BUDGET)" \
		--device="$(DEVICE)" --seed="$(SEED)" --chapters="$(CHAPTERS)"
	@set -e; for parameters in "$$CAPSULE_RUN"/chapters/*.yaml; do \
		stem="$${parameters%.yaml}"; name="$${stem##*/}"; \
		[ -f "$$stem.ipynb" ] && continue; \
		printf '\nRunning %s\n' "$$name"; \
		"$(PYTHON)" -m papermill "notebooks/$$name.ipynb" "$$stem.unfinished.ipynb" -f "$$parameters" \
			--no-progress-bar --stderr-file - --log-level WARNING --start-timeout 300; \
		mv "$$stem.unfinished.ipynb" "$$stem.ipynb"; \
	done
	@rm -rf "$$CAPSULE_RUN/_build"
	@printf '\nBuilding the pages\n'; $(BUILD) --quiet --path-output "$$CAPSULE_RUN" > /dev/null
	@cd "$$CAPSULE_RUN" && rm -rf html && mv _build/html html && rm -r _build
	@echo "Your book is $$CAPSULE_RUN/html/index.html, and its verdicts are in $$CAPSULE_RUN/scoreboard.csv."

test: $(READY)
	OMP_NUM_THREADS=1 "$(PYTHON)" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(READY)
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m mypy

notebooks: $(READY)
	"$(PYTHON)" book/scripts/notebooks.py $(if $(CHAPTERS),$(foreach name,$(CHAPTERS),notebooks/$(basename $(notdir $(name)))*.py),notebooks/*.py)

picture: $(READY)
	"$(PYTHON)" book/scripts/picture.py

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
	"$(PYTHON)" -m pip install --quiet --editable ".[book,teachers,test$(addprefix $(comma),$(EXTRAS))]"
	"$(PYTHON)" -c "import matplotlib.font_manager"  # its first import prints a warning
	touch $@ .venv/.installed
