PYTHON ?= python3
JSON ?= build/bench.json
BIN := .venv/bin
OURS := .venv/installed
PEER := .venv-peer/installed
CUDA := build/cuda/installed

.PHONY: install demo test test-slow test-install lint parity bench gpu-counts requirements

install: $(OURS)

demo: $(OURS)
	$(BIN)/diabolo demo

test: $(OURS)
	$(BIN)/pytest

# Needs Chromium and shellcheck on the PATH.
test-slow: $(OURS) $(if $(filter Linux,$(shell uname)),$(CUDA))
	$(BIN)/pytest -m slow

# Needs the oldest and the newest Python of pyproject.toml on the PATH.
test-install: $(OURS)
	$(BIN)/pytest -m install

lint: $(OURS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

parity: $(OURS) $(PEER)
	PEER_PYTHON=.venv-peer/bin/python $(BIN)/pytest -m parity

bench: $(OURS) $(PEER)
	mkdir -p "$(dir $(JSON))"
	$(BIN)/python -m benchmarks.versus --peer-python=.venv-peer/bin/python --json="$(JSON)" $(ROWS)
	$(BIN)/python -m benchmarks.predict --json="$(JSON)"

gpu-counts: $(OURS) $(CUDA)
	PYTHONPATH=build/cuda $(BIN)/python -m benchmarks.gpu_counts $(COUNTS)

# Pins what pyproject.toml asks for. Run it after changing that.
requirements: $(OURS)
	$(BIN)/uv pip compile pyproject.toml --extra=dev --universal --python-version=3.11 \
		--no-annotate --custom-compile-command="make requirements" --quiet -o requirements.txt

$(OURS): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

# XLA's GPU compiler, without the gigabytes of libraries that only a card would use.
$(CUDA): $(OURS)
	rm -rf $(@D)
	version=$$($(BIN)/python -c "import jax; print(jax.__version__)") && \
		$(BIN)/pip install --quiet --no-deps --target=$(@D) "nvidia-cuda-nvcc-cu12<13" \
		"jax-cuda12-plugin==$$version" "jax-cuda12-pjrt==$$version"
	touch $@

$(PEER): benchmarks/versus/requirements.txt
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet -r $<
	touch $@
