PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install
SETTINGS := pyproject.toml requirements.txt

.PHONY: demo test lint test-integration test-slow benchmarks pictures references board fashion

demo: .venv/has-demo
	$(BIN)/python app.py

test: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/has-test node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	npx eslint smallfm
	npx tsc

test-integration: .venv/has-torchcfm .venv/has-integration
	$(BIN)/pytest -m integration --numprocesses 2 --dist loadfile

test-slow: .venv/has-test
	$(BIN)/pytest -m slow

benchmarks: .venv/has-benchmarks
	$(BIN)/python -m benchmarks $(ONLY)

# The bundled model keeps no latents, since they decode to the dataset's images.
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist
fashion: .venv/has-demo
	rm -rf build/fashion
	$(BIN)/smallfm-train all build/fashion --images $(FASHION_MNIST)
	$(BIN)/python -m scripts.bundle_model build/fashion

board: .venv/has-test
	rm -rf build/board
	$(BIN)/python -m benchmarks board

references: .venv/has-test
	rm -rf smallfm/evaluation/references
	SMALLFM_CACHE=smallfm/evaluation $(BIN)/smallfm evaluate

pictures: .venv/has-test
	$(BIN)/smallfm talk docs/talk.toml
	$(BIN)/smallfm render docs/images/sneakers.gif --model fashion --layout images --label Sneaker --lam 0.03 --frames 24 --size 880x350
	$(BIN)/smallfm figures build/figures
	cp build/figures/02-paths.png build/figures/05-decisions.png build/figures/games-3.png docs/images
	$(BIN)/smallfm-train dropout docs/images/dropout.png --quick
	$(BIN)/smallfm-train claims docs/images/claims.png

.venv/has-demo: $(SETTINGS) | $(BIN)/python
	$(PIP) --editable .
	touch $@

# Of TorchCFM's many large requirements, the tests need only POT.
.venv/has-torchcfm: | $(BIN)/python
	$(PIP) --no-deps torchcfm
	touch $@

.venv/has-%: $(SETTINGS) | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@

node_modules: package.json
	npm install --no-package-lock --no-fund --no-audit --loglevel=error
	touch $@

$(BIN)/python:
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(PYTHON) -m venv .venv
