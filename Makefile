# Each target sets up .venv by itself. PYTHON names the interpreter to make it from.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: demo test lint gpu-check

demo: .venv/.base
	$(BIN)/spyrl run demo $(ARGS)

test: .venv/.test
	$(BIN)/python -m pytest $(ARGS)

gpu-check: .venv/.test
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) lint --error-on-warnings web

# With no NVIDIA GPU, Linux gets torch's CPU build if pip has a source for it, which
# TORCH_INDEX can name. Otherwise it gets the default build, which is larger and works too.
.venv/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "SpyRL needs Python 3.15 or newer, and $(PYTHON) is %d.%d. Name a newer one: make demo PYTHON=python3.15" % sys.version_info[:2])'
	@test -x $(BIN)/pip || $(PYTHON) -m venv --clear .venv
	@echo "Installing into .venv ..."
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(INSTALL) $(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX)) '$(TORCH)+cpu' 2>/dev/null \
		|| echo "pip knows no CPU build of torch, so it takes the default one (see TORCH_INDEX in the README)."; \
	fi
	@$(INSTALL) -e .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.base
	@$(INSTALL) -e '.[$*]'
	@touch $@
