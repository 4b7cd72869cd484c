# SPDX-License-Identifier: GPL-3.0-or-later
TOOLS := build/tools
UV := build/uv/bin/uv
# The newest ansible-core needs Python 3.13. uv downloads one unless the machine has it.
NEWEST_PYTHON ?= 3.13
PYTHON_OF_newest = $(NEWEST_PYTHON)

.PHONY: dist reference-docs packaging

test-full: packaging

dist: $(VENV)/installed ## Build the collection's archive in build/dist
	ansible-galaxy collection build --force --output-path build/dist </dev/null

reference-docs: dist $(TOOLS)/publishing/installed ## Build the reference pages in build/reference
	rm -rf build/reference && mkdir -m 0755 -p build/reference
	export PATH=$(CURDIR)/$(TOOLS)/publishing/bin:$$PATH ANSIBLE_COLLECTIONS_PATH=$(CURDIR)/build/reference/installed; \
	ansible-galaxy collection install build/dist/gpufleet-inference-*.tar.gz </dev/null && \
	antsibull-docs collection --use-current --squash-hierarchy --fail-on-error --dest-dir build/reference gpufleet.inference

packaging: fixtures reference-docs $(TOOLS)/oldest/installed $(TOOLS)/newest/installed ## Test the archive, and the oldest and newest ansible-core
	$(LAB) run pytest -o cache_dir=build/cache/pytest --numprocesses=2 --durations=10 tests/packaging

$(TOOLS)/%/installed: tests/packaging/%.txt | $(UV)
	$(UV) venv --quiet --clear --no-project --python '$(or $(PYTHON_OF_$*),>=3.11)' $(@D)
	$(UV) pip install --quiet --compile-bytecode --python $(@D) --requirements $<
	touch $@
