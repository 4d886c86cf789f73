# Needs only Python 3.11+ and make. ARGS goes to the program: make run ARGS="--memory".
PYTHON ?= python3
# Tests spend about a third of their time waiting, so three workers fill two cores.
WORKERS ?= 3
NEWEST_PYTHON ?= 3.15

# Container images often set this, and the tests' many brokers would then each compile the source.
unexport PYTHONDONTWRITEBYTECODE

DEV := .venv/bin
WHEELS := .cache/wheel
COMPILED := $(CURDIR)/.cache/compiled/bin
SOURCES := $(shell find triwire broker protocols -type f -not -path '*/__pycache__/*')
PIP := -m pip --disable-pip-version-check --quiet
IN_PARALLEL := -m pytest --numprocesses $(WORKERS) --dist worksteal
PYTEST := $(DEV)/python $(IN_PARALLEL)
LOWEST := .cache/lowest
NEWEST := .cache/python-$(NEWEST_PYTHON)
# The tests that lean on a dependency: HTTP, the command line, codecs, compression, TLS and the store.
LIBRARY_TESTS := tests/http tests/front tests/kafka tests/mqtt/conformance tests/store/format_1
LIBRARY_TESTS += tests/objects/test_location.py
LIBRARY_TESTS += tests/store/test_contract.py compat/test_listeners.py compat/kafka/test_rounds.py
LIBRARY_TESTS += tests/logins/test_oidc.py tests/logins/test_key_sources.py
# Regular expressions are read by a parser that is private to Python, and may change with it.
LIBRARY_TESTS += tests/access/test_expressions.py

.PHONY: run test test-compiled test-extended test-cluster test-lowest test-newest
.PHONY: lint format bench depth soak fuzz wheel environments clean

run: .cache/compiled/.done
	@exec "$(COMPILED)/triwire" serve $(ARGS)

test: .venv/.done
	$(PYTEST) -m "not extended" $(ARGS)

test-compiled: .venv/.done .cache/compiled/.extras
	$(PYTEST) -m "not extended" --server-python "$(COMPILED)/python" compat $(ARGS)

# The first run of a test may download and build what it needs.
test-extended: .venv/.done .cache/compiled/.extras
	$(PYTEST) -m extended --server-python "$(COMPILED)/python" --timeout 900 --seeds 3 $(ARGS)

test-cluster: .venv/.done .cache/compiled/.extras
	$(PYTEST) -m "not extended" --server-python "$(COMPILED)/python" --cluster compat $(ARGS)
	$(PYTEST) -m "not extended" --server-python "$(COMPILED)/python" --spread 6 --diskless \
		compat/mesh/test_topics.py compat/kafka/logs/test_clients.py compat/kafka/test_client_defaults.py

# The lowest versions go ahead of .venv's own, for the tests and for the brokers that they start.
test-lowest: .venv/.done $(LOWEST)/.done
	PYTHONPATH="$(CURDIR)/$(LOWEST)" $(PYTEST) -m "not extended" $(LIBRARY_TESTS) $(ARGS)
	PYTHONPATH="$(CURDIR)/$(LOWEST)" $(PYTEST) -m "not extended" --cluster compat/mesh $(ARGS)

test-newest: $(NEWEST)/.done
	$(NEWEST)/bin/python $(IN_PARALLEL) -m "not extended" $(LIBRARY_TESTS) tests/amqp tests/core $(ARGS)
	$(NEWEST)/bin/python $(IN_PARALLEL) -m "not extended" --cluster compat/mesh $(ARGS)

lint: .venv/.done
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

format: .venv/.done
	$(DEV)/ruff check --fix-only
	$(DEV)/ruff format
	$(DEV)/python -m tests.front.settings_page

bench: .venv/.done .cache/compiled/.extras
	$(DEV)/python -m bench --compiled "$(COMPILED)/python" $(ARGS)

depth soak: .venv/.done .cache/compiled/.extras
	$(DEV)/python -m bench.$@ --compiled "$(COMPILED)/python" $(ARGS)

# atheris has wheels for few platforms, so only this target asks for it.
fuzz: .venv/.done
	$(DEV)/python $(PIP) install --constraint constraints.txt atheris
	$(DEV)/python -m tests.fuzz $(ARGS)

wheel: $(WHEELS)/.done

environments: .cache/compiled/.extras $(LOWEST)/.done $(NEWEST)/.done

clean:
	rm -rf .venv .cache build *.egg-info

.venv/.done: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(DEV)/python $(PIP) install --constraint constraints.txt --editable ".[test,lint]"
	@touch $@

$(LOWEST)/.done: pyproject.toml | .venv/.done
	rm -rf $(LOWEST) && mkdir -p $(LOWEST)
	$(DEV)/python -m compat.lowest > $(LOWEST)/requirements.txt
	$(DEV)/python $(PIP) install --no-warn-conflicts --target $(LOWEST) -r $(LOWEST)/requirements.txt
	@touch $@

$(NEWEST)/.done: pyproject.toml constraints.txt | .venv/.done
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(NEWEST)" --channel conda-forge python=$(NEWEST_PYTHON) pip
	$(NEWEST)/bin/python $(PIP) install --constraint constraints.txt --editable ".[test]"
	@touch $@

# Built from a copy, so that nothing compiled is left where it could hide an edit.
$(WHEELS)/.done: $(SOURCES) pyproject.toml setup.py | .cache/compiled/pyvenv.cfg
	@echo "Building Triwire. With a C compiler this takes a minute or two, once." >&2
	@rm -rf $(WHEELS) && mkdir -p $(WHEELS)/source
	@cp -R triwire broker protocols pyproject.toml setup.py README.md $(WHEELS)/source
	@find $(WHEELS)/source -name __pycache__ -prune -exec rm -r {} +
	@"$(COMPILED)/python" $(PIP) wheel --no-deps --wheel-dir $(WHEELS) $(WHEELS)/source
	@rm -rf $(WHEELS)/source && touch $@

.cache/compiled/pyvenv.cfg:
	@$(PYTHON) -m venv .cache/compiled

.cache/compiled/.done: $(WHEELS)/.done constraints.txt
	@"$(COMPILED)/python" $(PIP) install --force-reinstall --no-deps $(WHEELS)/*.whl
	@"$(COMPILED)/python" $(PIP) install --constraint constraints.txt $(WHEELS)/*.whl
	@touch $@

.cache/compiled/.extras: .cache/compiled/.done
	@"$(COMPILED)/python" $(PIP) install --constraint constraints.txt "$$(ls $(WHEELS)/*.whl)[oidc,postgres,s3]"
	@touch $@
