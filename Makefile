# SPDX-License-Identifier: GPL-3.0-or-later
VENV := build/venv
LAB := tests/lab/lab
APT := tests/lab/apt-install
LAB_PACKAGES := curl debian-archive-keyring git iproute2 liblxc-common lxc mmdebstrap openssh-client procps socat tinyproxy-bin
GPU_BUNDLE := build/bench-gpu-bundle.tar.xz
# With a bundle, this is the interpreter that has PyTorch.
PYTHON := $(shell command -v python3)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env --set-home)
SANITY := build/sanity/ansible_collections/gpufleet/inference
SCENARIOS ?= $(notdir $(patsubst %/molecule.yml,%,$(sort $(wildcard extensions/molecule/*/molecule.yml))))

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export ANSIBLE_HOME := $(CURDIR)/build/ansible
export HYPOTHESIS_STORAGE_DIRECTORY := $(CURDIR)/build/cache/hypothesis
export PYTHONDONTWRITEBYTECODE := 1
export RUFF_CACHE_DIR := $(CURDIR)/build/cache/ruff
export UV_CACHE_DIR := $(CURDIR)/build/cache/uv
export UV_PYTHON_INSTALL_DIR := $(CURDIR)/build/python

.PHONY: help demo notice lab lab-tools fixtures test test-full test-unit scenarios lint sanity bench bench-gpu bench-gpu-bundle clean
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 18

demo: notice lab-tools ## Deploy a real model in a container, ask it a question, see a typo refused
	$(LAB) up
	$(LAB) run python -m lab.demo

notice:
	@echo "This installs, with apt and only where missing: python3-venv $(LAB_PACKAGES)."
	@echo "Under build/ it puts Ansible, a Debian 12 container, SGLang for the CPU and a 270 MB model: about 5 GB."
	@echo "Containers need root, so it uses sudo. 'make clean' removes everything but the apt packages."

lab: lab-tools fixtures ## Start the lab and leave it up
	$(LAB) up

lab-tools: $(VENV)/installed
	@$(APT) $(LAB_PACKAGES)

fixtures: lab-tools
	$(LAB) fixtures

test: lint sanity test-unit ## Linters, sanity, unit tests and the molecule scenarios
	$(MAKE) scenarios SCENARIOS="$(filter-out %_full,$(SCENARIOS))"

test-full: test ## The same, then the slow scenarios
	$(MAKE) scenarios SCENARIOS="$(filter %_full,$(SCENARIOS))"

test-unit: $(VENV)/installed ## Unit tests; needs no root
	@command -v cc >/dev/null || $(APT) gcc libc6-dev
	pytest -q --numprocesses=2 -o cache_dir=build/cache/pytest

scenarios: fixtures ## Molecule alone; choose with SCENARIOS="rollout stand_in"
	$(if $(filter gpu_%,$(SCENARIOS)),tests/guest/guest build)
	$(if $(filter fresh_%,$(SCENARIOS)),$(LAB) templates)
	@set -e; for name in $(SCENARIOS); do $(LAB) run molecule test --scenario-name $$name; done

lint: $(VENV)/installed ## ruff, mypy and ansible-lint
	ruff check
	ruff format --check
	mypy
	ansible-lint </dev/null

# ansible-test wants a real ansible_collections path with a repository of its own, and keeps its tools in HOME.
# The sample units keep their Windows line ends and shebangs on purpose, so it is not shown them.
sanity: $(VENV)/installed ## ansible-test sanity
	@$(APT) git
	rm -rf $(SANITY) && mkdir -p $(SANITY)
	tar -c --exclude=./build --exclude=./.git --exclude=./.ansible --exclude=./.collections --exclude=units . | tar -x -C $(SANITY)
	cd $(SANITY) && git init -q && HOME=$(CURDIR)/build/sanity ansible-test sanity --local \
		--python $$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])') </dev/null

bench: fixtures ## Measure against a conventional playbook; choose with BENCH="noop_1 --rounds 5"
	$(LAB) run python -m bench $(BENCH)

bench-gpu: $(if $(wildcard $(GPU_BUNDLE)),,$(VENV)/installed) ## Measure a change's outage on this machine's GPU
	$(AS_ROOT) env PYTHONPATH=$(CURDIR)/tests $(PYTHON) -m bench.gpu $(BENCH)

bench-gpu-bundle: lab-tools ## Pack what bench-gpu needs on a machine without a network or systemd
	$(AS_ROOT) env PYTHONPATH=$(CURDIR)/tests $(CURDIR)/$(VENV)/bin/python -m bench.gpu.bundle $(BUNDLE)

clean: ## Stop the lab and remove all that the other targets made
	if [ -d build/guest ]; then tests/guest/guest destroy; fi
	if [ -d build/lab ]; then $(LAB) destroy; fi
	$(if $(wildcard build/bench-gpu*),$(AS_ROOT) rm -rf build/bench-gpu*)
	rm -rf build .ansible .hypothesis .*_cache tests/output
	find . -name __pycache__ -prune -exec rm -rf {} +

build/uv/bin/uv:
	@python3 -c 'import ensurepip' 2>/dev/null || $(APT) python3-venv
	python3 -m venv build/uv
	build/uv/bin/pip install --quiet --no-cache-dir uv

$(VENV)/installed: tests/requirements.txt | build/uv/bin/uv
	build/uv/bin/uv venv --quiet --allow-existing --no-project --python '>=3.11' $(VENV)
	build/uv/bin/uv pip install --quiet --compile-bytecode --python $(VENV) --requirements $<
	touch $@

include tests/packaging/packaging.mk
