# Each of demo, test, check and bench installs what it needs first. See docs/development.md.

PYTHON := .venv/bin/python
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Where scripts/setup.sh unpacks headers for a user who cannot install them.
export CMAKE_PREFIX_PATH := $(CURDIR)/build/packages/usr$(if $(CMAKE_PREFIX_PATH),:$(CMAKE_PREFIX_PATH))

# Builds the library, and installs the Python package from this checkout.
install = $(PYTHON) -m pip install --quiet --no-build-isolation --no-deps --editable . \
	--config-settings build-dir=build/release $(addprefix --config-settings cmake.define.,$(1))

CHECKS := format lint types ecosystem tidy asan tsan arm old-x86 package

.PHONY: demo test check bench format clean setup-check $(addprefix check-,$(CHECKS))
.NOTPARALLEL:

demo:
	@scripts/setup.sh demo
	@echo "Building gridwarp; the first build takes a few minutes."
	@$(call install)
	$(PYTHON) examples/demo.py demo.png

test:
	@scripts/setup.sh test
	$(call install,GRIDWARP_BUILD_TESTS=ON)
	ctest --test-dir build/release --output-on-failure --no-tests=error --parallel 2
	$(PYTHON) -m pytest

bench:
	@scripts/setup.sh bench
	$(call install)
	$(PYTHON) benchmarks/run.py $(if $(ONLY),$(ONLY),--write docs/performance.md)

check: $(addprefix check-,$(CHECKS))

$(addprefix check-,$(CHECKS)): check-%: setup-check
	scripts/check.sh $*

setup-check:
	@scripts/setup.sh check
	$(call install,GRIDWARP_BUILD_TESTS=ON)

format: setup-check
	scripts/check.sh reformat

clean:
	rm -rf build demo.png
