PYTHON ?= python3
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif
INSTALLED := .venv/installed

.PHONY: book install test test-site lint lab sync paper-size benchmark clean

book: install  # execute the notebooks that changed, and render _build/html
	$(BIN)/python -m book.builder build

install: $(INSTALLED)  # the only step that needs the network

$(INSTALLED): requirements.txt pyproject.toml
	test -d $(BIN) || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation -e .
	touch $@

test: install
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -rfEs  # which names what it skipped, such as R

test-site: book  # open every page, and the calculator, in Chromium, with the network off
	$(BIN)/python -m pytest -q -n 2 -m site tests/book/test_site.py tests/export

lint: install
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

lab: install
	$(BIN)/python -m jupyterlab --notebook-dir=. $(LAB_OPTIONS) notebooks/01_quick_start.ipynb

sync: install  # bring each .py and .ipynb pair in step, and write the bibliography
	$(BIN)/python -m book.builder sync

paper-size: install  # the experiments' chapters at the paper's size, resumably, into _build/paper_size
	$(BIN)/python -m book.builder paper-size

benchmark: install  # one at a time, so that none slows another; writes book/results/benchmark_*
	$(BIN)/python -m benchmarks.metrics
	$(BIN)/python -m benchmarks.fit
	$(BIN)/python -m benchmarks.export
	$(BIN)/python -m benchmarks.cohort
	$(BIN)/python -m benchmarks.study
	$(BIN)/python -m benchmarks.alarms

clean:
	rm -rf _build
