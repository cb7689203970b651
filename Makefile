# Each target first installs what it lacks: Debian or Ubuntu packages, as root or with sudo, then .venv.
PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of Python processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench docs run-packages test-packages

demo: .venv/.run | run-packages
	@$(BIN)/dropless demo

# The tests mostly wait for servers, so three files run at once.
test: .venv/.dev | test-packages
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev,bench | run-packages
	$(BIN)/python -m benchmarks $(BENCHMARKS)

docs: .venv/.run
	$(BIN)/python scripts/reference.py docs/reference

run-packages test-packages:
	@PYTHON=$(PYTHON) scripts/install-packages $(@:-packages=)

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/install-packages python
	$(PYTHON) -m venv .venv

.venv/.run: setup.cfg | $(BIN)/pip
	@echo "Installing dropless and its libraries into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev .venv/.dev,bench: .venv/.%: setup.cfg constraints.txt | $(BIN)/pip
	@echo "Installing dropless and its $* tools into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$*]'
	@touch $@ .venv/.run
