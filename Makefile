# make install         checks Java and builds .venv, replacing one of another Python
# make demo            tests a simulated cohort, and writes demo-output/report.html
# make test            runs the linters and the tests
# make test-executor   runs the tests of the executors' code, on the Python and libraries of a Dataproc worker
# make test-slow       runs further whole runs: each genotype format, each refusal by each way in, and the demo
# make test-install    installs the last commit from a wheel and from a git URL, and runs the Dataproc init action
#
# PYTHON and EXECUTOR_PYTHON name the two Pythons, as in `make demo PYTHON=/its/path`. CPU_TORCH_INDEX is where
# PyTorch's CPU build is looked for. Without that build, .venv takes about 7 GB.

VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
REQUIREMENTS := hail_bayesrvat/requirements.txt
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

# Executors as gcp/init.sh leaves them: the oldest Python and libraries that we allow, and neither Hail nor Spark.
EXECUTOR_VERSION := $(shell sed -n 's/^python_requires = >=//p' setup.cfg)
EXECUTOR_PYTHON ?= python$(EXECUTOR_VERSION)
EXECUTOR := build/executor-venv
LIBRARIES := $(filter-out hail>=% pyspark>=%,$(shell grep -o '^[a-zA-Z][^ ]*' $(REQUIREMENTS)))
EXECUTOR_LIBRARIES := $(subst >=,==,$(LIBRARIES))
EXECUTOR_TESTS := $(wildcard $(addprefix tests/,engine meta methods null pvalues))

# All runs here are local, so Spark need not listen on the network.
export SPARK_LOCAL_IP ?= 127.0.0.1

# Homebrew keeps its Java off the PATH.
ifeq ($(shell uname),Darwin)
export PATH := /opt/homebrew/opt/openjdk@21/bin:/usr/local/opt/openjdk@21/bin:$(PATH)
endif

.PHONY: demo test lint test-executor test-slow test-install install java
.NOTPARALLEL:

demo: install
	$(BIN)/hail-bayesrvat demo --out demo-output --overwrite

test: install lint
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/mypy hail_bayesrvat $(wildcard gcp/*.py)
	$(if $(shell grep -l 'importlinter.contract' pyproject.toml setup.cfg),$(BIN)/lint-imports)

test-executor: $(EXECUTOR)/installed
	$(EXECUTOR)/bin/pytest $(EXECUTOR_TESTS)

test-slow: install
	$(BIN)/pytest -m slow

# Real installs into new environments, which take minutes and need a package index.
test-install: install
	$(BIN)/pytest -m install

install: java .venv/installed

PRINT_VERSION := -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null

# An environment of another Python is out of date, however new its files are.
ifneq ($(shell $(BIN)/python $(PRINT_VERSION)),$(VERSION))
.PHONY: .venv/pyvenv.cfg
endif
ifneq ($(shell $(EXECUTOR)/bin/python $(PRINT_VERSION)),$(EXECUTOR_VERSION))
.PHONY: $(EXECUTOR)/pyvenv.cfg
endif

# $(call create,the variable that names a Python,its version). A shim of pyenv's runs only the selected version.
define create
@export PYENV_VERSION=$2; [ "$$($($1) $(PRINT_VERSION))" = $2 ] || { \
    echo "Python $2 is needed: get it with 'uv python install $2' or from python.org, or give $1=/its/path." >&2; \
    exit 1; }; \
echo "Creating $(@D) with Python $2"; rm -rf $(@D); $($1) -m venv $(@D) || { rm -rf $(@D); exit 1; }
endef

# $(call cpu_torch,requirement). On Linux, PyPI's torch brings several GB of CUDA.
define cpu_torch
@[ "$$(uname)" != Linux ] \
    || $(@D)/bin/python $(PIP) --no-deps --retries 1 --timeout 10 --index-url $(CPU_TORCH_INDEX) '$1' 2>/dev/null \
    || echo "No CPU build of PyTorch could be fetched. PyPI's larger build follows, and runs on the CPU too."
endef

.venv/pyvenv.cfg:
	$(call create,PYTHON,$(VERSION))

.venv/installed: setup.cfg $(REQUIREMENTS) .venv/pyvenv.cfg
	$(call cpu_torch,$(filter torch>=%,$(LIBRARIES)))
	$(BIN)/python $(PIP) --editable '.[dev]'
	@touch $@

$(EXECUTOR)/pyvenv.cfg:
	$(call create,EXECUTOR_PYTHON,$(EXECUTOR_VERSION))

# Hail's absence is a conflict to pip.
$(EXECUTOR)/installed: setup.cfg $(REQUIREMENTS) $(EXECUTOR)/pyvenv.cfg
	$(call cpu_torch,$(filter torch==%,$(EXECUTOR_LIBRARIES)))
	$(@D)/bin/python $(PIP) --no-warn-conflicts $(EXECUTOR_LIBRARIES) hypothesis matplotlib psutil pytest pytest-timeout statsmodels
	$(@D)/bin/python $(PIP) --no-deps --editable .
	@touch $@

# Spark takes Java from JAVA_HOME where that is set. Debian 12 has only 17, and Debian 13 has no 17.
java:
	@java="$${JAVA_HOME:+$$JAVA_HOME/bin/}java"; \
	if ! "$$java" -version >/dev/null 2>&1; then \
	    [ -z "$$JAVA_HOME" ] || { echo "JAVA_HOME has no bin/java. Unset it, or point it at Java 21 or 17." >&2; exit 1; }; \
	    as_root=$$([ "$$(id -u)" = 0 ] || echo "sudo -n"); \
	    if command -v apt-get >/dev/null; then \
	        $$as_root apt-get update -qq; \
	        for v in 21 17; do $$as_root apt-get install -y -qq openjdk-$$v-jre-headless 2>/dev/null && break; done; \
	    elif command -v dnf >/dev/null; then \
	        for v in 21 17; do $$as_root dnf install -y -q java-$$v-openjdk-headless 2>/dev/null && break; done; \
	    elif command -v brew >/dev/null; then \
	        brew install openjdk@21; \
	    fi; \
	fi; \
	version=$$("$$java" -version 2>&1 | sed -nE 's/.* version "(1\.)?([0-9]+).*/\2/p'); \
	case "$$version" in \
	    17|18|19|20|21) ;; \
	    "") echo "Java is missing. Install Java 21 or 17, as in: sudo apt-get install openjdk-21-jre-headless" >&2; exit 1;; \
	    *) echo "Hail does not run on Java $$version. Install Java 21 or 17, and set JAVA_HOME to it." >&2; exit 1;; \
	esac
