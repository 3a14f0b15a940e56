# Every target first builds ./.env from environment.yml, or brings it up to date. ARGS is passed on:
#   make app ARGS=model.py:step      make test ARGS="-k softmax"      make bench ARGS="--device gpu"

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help app test test-all lint format bench peers env browser clean

ENV := .env
BIN := $(ENV)/bin
STAGE := build/lint
WORKERS ?= 2
# The tests start dozens of processes, and without bytecode each compiles the sources again.
PYTEST = env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest -n $(WORKERS) --dist worksteal

CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) .tools/micromamba)
MICROMAMBA_URL ?= https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-$(subst x86_64,64,$(shell uname -m))

export PATH := $(CURDIR)/$(BIN):$(PATH)

help:
	@echo "make app      serve the explorer"
	@echo "make test     run the tests, those in a browser included"
	@echo "make test-all also run the wide sweeps and the slowest tests"
	@echo "make lint     check style, types and the layers of imports"
	@echo "make format   reformat the code"
	@echo "make bench    time the gallery beside the peers that are installed"
	@echo "make peers    install the peers of the benchmarks, such as torch and JAX (several GB)"
	@echo "make env      only build the environment, in $(ENV)"
	@echo "make clean    remove the environment and all that was built"

app: env
	$(BIN)/fusion-explorer serve $(ARGS)

test: env browser
	$(PYTEST) $(ARGS)

test-all: env browser
	$(PYTEST) -m "" $(ARGS)

# The folders take their package names only when installed, so types and imports are checked in the wheel.
lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(STAGE) && mkdir -p $(STAGE)
	$(BIN)/python -m build --no-isolation --outdir $(STAGE) > $(STAGE)/log 2>&1 || { cat $(STAGE)/log; exit 1; }
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $(STAGE)/site $(STAGE)/*.whl
	cd $(STAGE)/site && mypy --config-file ../../../pyproject.toml --cache-dir ../../../.mypy_cache \
		-p fusion_kernels -p fusion_explorer
	cd $(STAGE)/site && lint-imports --no-logo ../../../pyproject.toml --no-cache

format: env
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: env
	$(BIN)/fusion-explorer bench $(ARGS)

peers: env
	$(BIN)/python -m pip install --no-build-isolation --editable ".[bench]"

env: $(ENV)/.installed

# The copy records what the environment was built from: a file that was only touched changes nothing.
$(ENV)/.environment.yml: environment.yml | $(filter .tools/micromamba,$(CONDA))
	cmp -s $< $@ || CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		$(CONDA) env $(if $(wildcard $(ENV)/conda-meta),update,create) --prefix ./$(ENV) --file $<
	cp $< $@

$(ENV)/.installed: $(ENV)/.environment.yml pyproject.toml
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

.tools/micromamba:
	mkdir -p $(@D)
	if command -v curl > /dev/null; then curl -fsSL -o $@ $(MICROMAMBA_URL); else wget -O $@ $(MICROMAMBA_URL); fi
	chmod +x $@

browser: env
	@test -n "$$CHROMIUM" || command -v chromium > /dev/null || $(BIN)/python -m playwright install chromium

clean:
	rm -rf $(ENV) .tools build dist *.egg-info .*_cache
