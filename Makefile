# Needs only Python 3.11+ and make. ARGS goes to the program: make run ARGS="--memory".
PYTHON ?= python3
WORKERS ?= 2

DEV := .venv/bin
WHEELS := .cache/wheel
COMPILED := $(CURDIR)/.cache/compiled/bin
SOURCES := $(shell find triwire broker protocols -type f -not -path '*/__pycache__/*')
PIP := -m pip --disable-pip-version-check --quiet
PYTEST := $(DEV)/python -m pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: run test test-compiled test-extended test-cluster lint format bench depth soak fuzz wheel clean

run: .cache/compiled/.done
	@exec "$(COMPILED)/triwire" serve $(ARGS)

test: .venv/.done
	$(PYTEST) -m "not extended" $(ARGS)

test-compiled: .venv/.done .cache/compiled/.done
	$(PYTEST) -m "not extended" --server-python "$(COMPILED)/python" compat $(ARGS)

# The first run of a test may download and build what it needs.
test-extended: .venv/.done $(WHEELS)/.done
	$(PYTEST) -m extended --timeout 900 $(ARGS)

test-cluster: .venv/.done .cache/compiled/.postgres
	$(PYTEST) -m "not extended" --server-python "$(COMPILED)/python" --cluster compat $(ARGS)

lint: .venv/.done
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

format: .venv/.done
	$(DEV)/ruff check --fix-only
	$(DEV)/ruff format
	$(DEV)/python -m tests.front.settings_page

bench: .venv/.done .cache/compiled/.postgres
	$(DEV)/python -m bench --compiled "$(COMPILED)/python" $(ARGS)

depth soak: .venv/.done .cache/compiled/.done
	$(DEV)/python -m bench.$@ --compiled "$(COMPILED)/python" $(ARGS)

# atheris has wheels for few platforms, so only this target asks for it.
fuzz: .venv/.done
	$(DEV)/python $(PIP) install --constraint constraints.txt atheris
	$(DEV)/python -m tests.fuzz $(ARGS)

wheel: $(WHEELS)/.done

clean:
	rm -rf .venv .cache build *.egg-info

.venv/.done: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(DEV)/python $(PIP) install --constraint constraints.txt --editable ".[test,lint]"
	@touch $@

# Built from a copy, so that nothing compiled is left where it could hide an edit.
$(WHEELS)/.done: $(SOURCES) pyproject.toml setup.py | .cache/compiled/pyvenv.cfg
	@echo "Building Triwire. With a C compiler this takes a minute or two, once." >&2
	@rm -rf $(WHEELS) && mkdir -p $(WHEELS)/source
	@cp -R triwire broker protocols pyproject.toml setup.py README.md $(WHEELS)/source
	@"$(COMPILED)/python" $(PIP) wheel --no-deps --wheel-dir $(WHEELS) $(WHEELS)/source
	@rm -rf $(WHEELS)/source && touch $@

.cache/compiled/pyvenv.cfg:
	@$(PYTHON) -m venv .cache/compiled

.cache/compiled/.done: $(WHEELS)/.done constraints.txt
	@"$(COMPILED)/python" $(PIP) install --force-reinstall --no-deps $(WHEELS)/*.whl
	@"$(COMPILED)/python" $(PIP) install --constraint constraints.txt $(WHEELS)/*.whl
	@touch $@

.cache/compiled/.postgres: .cache/compiled/.done
	@"$(COMPILED)/python" $(PIP) install --constraint constraints.txt "$$(ls $(WHEELS)/*.whl)[postgres]"
	@touch $@
