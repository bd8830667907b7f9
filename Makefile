# Each target sets up what it needs, inside this directory.
# A PYTHON that the user sets replaces a .venv of another interpreter. Otherwise any supported .venv is reused.
VENV_OPTIONS := $(if $(PYTHON),--match)
ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
PEER := .venv-mediapipe
MOBILE := devices/mobile
BENCHMARK = $(BIN)/python benchmarks/figures.py --peer-python $(PEER)/$(SCRIPTS)/python $(if $(QUICK),--quick) \
	$(if $(DATA),--data "$(DATA)") $(if $(CLIPS),--clips "$(CLIPS)") $(if $(MODEL),--model "$(MODEL)")

.PHONY: demo test test-unit lint model FORCE
.PHONY: figures benchmark workout table timers cases ablations stroke-sets stroke-model trials phone

demo: .venv/plain
	$(BIN)/poseclock demo

test: .venv/dev $(PEER)/ready $(if $(shell command -v npm),$(MOBILE)/node_modules/ready)
	$(BIN)/pytest -n 2 --dist worksteal

test-unit: .venv/dev
	$(BIN)/pytest tests/unit

lint: .venv/dev $(MOBILE)/node_modules/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix $(MOBILE) run --silent lint

# benchmarks/README.md describes these targets.
figures: .venv/dev $(PEER)/ready
	$(BENCHMARK) $(FIGURES)

benchmark: .venv/plain $(PEER)/ready
	$(BENCHMARK) clips

workout: .venv/plain $(PEER)/ready
	$(BENCHMARK) long-workout

table: .venv/dev
	$(BENCHMARK) large-inputs

timers: .venv/plain
	$(BENCHMARK) timers

cases ablations stroke-sets stroke-model: .venv/dev
	$(BENCHMARK) $@

trials: .venv/dev
	$(BENCHMARK) $(addprefix station-,$(or $(TRIALS),kills day empty slow viewers million))

phone: .venv/dev $(PEER)/ready
	$(BENCHMARK) $(addprefix phone-,$(or $(TRIALS),agreement download live speed memory))

model: .venv/dev
	$(BIN)/poseclock train --examples 1000000 -o runtime/poseclock/assets/calisthenics.poseclock

# The recipe always runs, and modifies its target only when it creates the environment.
.venv/pyvenv.cfg: FORCE
	@$(PYTHON) tools/create_venv.py $(VENV_OPTIONS) .venv

.venv/plain: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --prefer-binary -e .
	touch $@

.venv/dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --prefer-binary -e ".[dev]"
	touch $@ .venv/plain

$(MOBILE)/node_modules/ready: $(MOBILE)/package-lock.json
	npm --prefix $(MOBILE) ci --ignore-scripts --no-audit --no-fund
	touch $@

# Stock MediaPipe cannot share an environment with TensorFlow.
$(PEER)/ready: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python tools/create_venv.py --match $(PEER)
	$(PEER)/$(SCRIPTS)/python -m pip install --prefer-binary -e ".[mediapipe]"
	touch $@
