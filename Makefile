# Most targets set up what they need in .venv. `make test TORCH=torch==2.13.0` picks a torch release.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
BIN := $(VENV)/bin
# Two processes share the tests and the cores, so their idle threads must sleep.
PYTEST = OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses=2 --dist=worksteal
NATIVE := $(shell find csrc tests/native -type f ! -name '*.sh')

.PHONY: demo test test-checked test-oldest test-huge test-arm lint format benchmark gpu-report clean

demo: $(VENV)/installed
	$(BIN)/fastppr train demo

test: $(VENV)/tools
	$(PYTEST)

# The native code under ASan and UBSan, with the CUDA kernels run on the host. It needs GCC 12
# or later, on Linux.
CHECKED_CORE := build kernels cuda_kernels halves dropout determinism graph bad_input cache sorting \
	gpu gpu_interfaces pretend_gpu eager_cost
CHECKED_TESTS := $(CHECKED_CORE:%=tests/core/test_%.py) tests/pagerank/test_push.py \
	tests/training/test_captured_training.py
test-checked: $(VENV)/tools
	FASTPPR_CHECKED=1 $(BIN)/pip install --quiet --no-deps --upgrade --target build/checked .
	PYTHONPATH=build/checked FASTPPR_CHECKED=1 ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(PYTEST) --capture=sys $(CHECKED_TESTS)

# The tests on the oldest Python and the lowest releases that pyproject.toml allows, torch's too.
OLDEST_PYTHON ?= python3.10
test-oldest: BIN = build/oldest/bin
test-oldest:
	$(OLDEST_PYTHON) -m venv --clear build/oldest
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --resolution lowest-direct --editable ".[test]"
	$(PYTEST)

test-huge: $(VENV)/tools
	FASTPPR_HUGE=1 $(BIN)/pytest tests/core/test_huge.py

# The kernels' tests on 64-bit Arm, under emulation. It needs Debian; see the script.
test-arm: $(VENV)/tools
	PYTHON=$(abspath $(BIN))/python tests/native/on_arm.sh

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/tools
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

benchmark: $(VENV)/tools
	$(BIN)/python -m benchmarks

# It needs no network, and uses the packages that $(PYTHON) has. PARTS="suite sweep" runs only those.
gpu-report:
	$(PYTHON) -m benchmarks.gpu $(PARTS)

clean:
	rm -rf build dist fastppr/*.so $(VENV)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install "$(TORCH)" --editable .
	touch $@

$(VENV)/tools: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install "$(TORCH)" --editable ".[test,lint]"
	touch $(VENV)/installed $@
