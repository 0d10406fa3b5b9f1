PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cython_core firmware_bridge edge calibration hil
EXTENSIONS = $(shell find $(PACKAGES) -name '*.pyx')
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-checked bench lint stubtest build

demo: build
	$(BIN)/eyesup demo

test: build
	$(BIN)/pytest

# The tests with bounds checks on. In a copy, so that no checked extension is left in place.
test-checked: .venv/installed
	rm -rf build/checked-copy && mkdir -p build/checked-copy
	tar -c --exclude='./.*' --exclude=./build --exclude=./dist --exclude='*.so' \
		--exclude=__pycache__ . | tar -x -C build/checked-copy
	cd build/checked-copy && export EYESUP_BOUNDS_CHECKS=1 PYTHONPATH="$$PWD" \
		EYESUP_SHARED="$${EYESUP_SHARED:-$(abspath ../shared)}" && \
		python setup.py --quiet build_ext --inplace && pytest

bench: build
	$(BIN)/pytest tests/benchmarks --benchmark-enable --benchmark-only

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(EXTENSIONS) $(shell find $(PACKAGES) -name '*.pxd')
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Holds each .pyi file to its compiled extension.
stubtest: build
	$(BIN)/python -m mypy.stubtest --concise --ignore-disjoint-bases --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist --ignore-unused-allowlist \
		$(subst /,.,$(basename $(wildcard $(EXTENSIONS:.pyx=.pyi))))

# Recompiles what changed, so that no target runs a stale extension.
build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	EYESUP_DEFER_BUILD=1 $(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The ARM64 board: see docs/board.md.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
DEPLOY = $(BIN)/python -B -m deploy.arm64 $@ --keys '$(KEYS)' --board '$(BOARD)'
CROSS_TOOLS := ccache gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-user-static
IMAGE_TOOLS := arch-test cpio device-tree-compiler dosfstools e2fsprogs fakeroot fdisk genimage \
	kmod mtools openssh-client openssl qemu-system-arm rauc squashfs-tools systemd u-boot-tools uidmap

.PHONY: cross-tools board-tools wheel deb image update emulate flash
.PHONY: arm64-test arm64-count board-test

cross-tools:
	$(SUDO) apt-get update -qq
	$(SUDO) apt-get install -qq --no-install-recommends $(CROSS_TOOLS)

board-tools: cross-tools
	$(SUDO) apt-get install -qq --no-install-recommends $(IMAGE_TOOLS)

wheel deb image update emulate: build
	@$(DEPLOY)

flash: build
	@$(SUDO) $(DEPLOY) --device '$(DEVICE)' --image '$(IMAGE)'

arm64-test: build
	$(BIN)/pytest -rP tests/board/under_qemu_user.py

arm64-count: build
	$(BIN)/python -m tests.benchmarks.arm64_instructions

board-test: build
	$(BIN)/pytest --verbose --exitfirst -rsP --durations=0 tests/board/booted.py
