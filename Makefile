# Each target installs what it needs: Python packages into $(VENV), Debian packages through apt.

PYTHON ?= python3
VENV ?= .venv
# The Python that runs the benchmarks' peers. It needs NumPy, and PyTorch and MLX to include them.
PEERS ?= $(VENV)/bin/python
CMAKE_ARGS ?=
PACKAGE_BUILD ?= build/package

export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_ARGS
# With one name for the compiler and relative paths, the library's builds share ccache's objects.
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
export CCACHE_BASEDIR := $(CURDIR)
BIN := $(VENV)/bin

.PHONY: help install demo test test-cpp test-python test-package asan tsan lint format bench bench-pool clean
.PHONY: lint-quick tidy test-cuda cuda-headers gpu-kit gpu-check
.PHONY: test-ascend test-ascend-headers ascend-check
.PHONY: opencl-packages test-opencl test-opencl-others bench-opencl
.PHONY: library symbols julia test-julia test-peers bench-numpy bench-shared
.PHONY: serve bench-serve
.PHONY: test-perfetto bench-tools browser-packages test-viewer bench-viewer pictures
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z -]*\):.*## \(.*\)/\1|\2/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "  %-20s %s\n", $$1, $$2}'

$(VENV)/.made:
	scripts/make-venv $(PYTHON) $(VENV)
	touch $@

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: requirements/%.txt $(VENV)/.made
	$(BIN)/python -m pip install --quiet -r $<
	touch $@

install: $(VENV)/.has-build ## Build the package and install it into the virtual environment
	@echo "Building devhal; the first build takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall \
	  --config-settings=build-dir=$(PACKAGE_BUILD) .

# The file's name reaches the program through the environment, so the shell never reads it.
demo: export DEMO_INPUT := $(value INPUT)
demo: install ## Run a multi-stream pipeline, on INPUT=file.npy if that is given
	$(BIN)/python examples/pipeline.py $${DEMO_INPUT:+-- "$$DEMO_INPUT"}

serve: install $(VENV)/.has-examples ## Run an inference server; see docs/serving.md
	$(BIN)/python examples/serve/embed.py

.PHONY: generate bench-generate
generate: export GENERATE_MODEL := $(value MODEL)
generate: export GENERATE_DEVICE := $(or $(value DEVICE),cpu)
generate: install $(VENV)/.has-examples ## Chat with a language model, with MODEL=folder and DEVICE=gpu if given; see docs/generating.md
	@$(BIN)/python examples/generate/chat.py --device="$$GENERATE_DEVICE" \
	  $${GENERATE_MODEL:+--model="$$GENERATE_MODEL"}

test: test-cpp test-python test-cuda test-ascend test-opencl ## Run all tests

define build_and_test
	scripts/need-packages libgtest-dev pkg-config ccache
	cmake --preset $(1) --log-level=WARNING $(CMAKE_ARGS)
	cmake --build --preset $(1) --parallel $$(nproc)
	ctest --preset $(1) --parallel $$(nproc)
endef

test-cpp: $(VENV)/.has-build
	$(call build_and_test,release)

test-python: install $(VENV)/.has-test $(VENV)/.has-examples
	$(BIN)/python -m pytest -q

# Each gets its own build folder, at the same depth, so that ccache supplies all but the bindings.
PYTHON_VERSIONS ?= 3.10 3.14
.PHONY: other-pythons test-python-versions
other-pythons:
	set -e; for version in $(PYTHON_VERSIONS); do \
	  scripts/need-conda .conda/python-$$version python=$$version; \
	done

test-python-versions: other-pythons ## Run the Python tests on the CPU with Python 3.10 and 3.14, from conda-forge
	scripts/need-packages ccache
	set -e; for version in $(PYTHON_VERSIONS); do \
	  $(MAKE) test-python PYTHON=.conda/python-$$version/bin/python VENV=.conda/venv-$$version \
	    PACKAGE_BUILD=build/package-$$version; \
	done

test-cuda: test-cpp install $(VENV)/.has-test
	@if [ -d build/release/standins/cuda ]; then \
	  scripts/on-standin cuda build/release $(BIN)/python -m pytest -q; \
	else echo "The CUDA tests are left out: they need NVIDIA's headers (make cuda-headers)."; fi

test-ascend: test-cpp install $(VENV)/.has-test
	scripts/on-standin ascend build/release $(BIN)/python -m pytest -q

test-ascend-headers: $(VENV)/.made ## Check our Ascend declarations against Huawei's headers
	scripts/check-ascend-headers $(BIN)/python

opencl-packages: $(VENV)/.has-opencl
	scripts/need-packages pocl-opencl-icd ocl-icd-libopencl1 opencl-c-headers libclblast-dev

test-opencl: opencl-packages test-cpp install $(VENV)/.has-test ## Test OpenCL, on two devices of PoCL
	cmake --preset release --log-level=WARNING $(CMAKE_ARGS)
	cmake --build --preset release --target opencl_declarations strict_opencl
	scripts/on-opencl pocl build/release tests/drivers/opencl/run-suites build/release
	scripts/on-opencl pocl build/release $(BIN)/python -m pytest -q

test-opencl-others: test-opencl ## Test on Intel's OpenCL, from conda-forge, and under Oclgrind
	scripts/need-packages oclgrind
	tests/drivers/opencl/run-foreign build/release $(BIN)/python

TOOLKIT = $(wildcard $(addsuffix /include/cublas_api.h,$(CUDA_HOME) $(CUDA_PATH) /usr/local/cuda))

cuda-headers: $(VENV)/.has-nvml $(if $(TOOLKIT),,$(VENV)/.has-cuda) ## Install what the CUDA tests need

asan tsan: $(VENV)/.has-build ## Run the C++ tests under the sanitizers
	$(call build_and_test,$@)

.PHONY: soak
soak: export SOAK_PRESET := $(or $(value SANITIZER),release)
soak: export SOAK_SECONDS := $(or $(value SECONDS),60)
soak: export SOAK_SEED := $(value SEED)
soak: opencl-packages $(VENV)/.has-build ## Check random work for SECONDS=60, with SEED=n and SANITIZER=asan or tsan if given
	scripts/need-packages libgtest-dev pkg-config ccache
	cmake --preset "$$SOAK_PRESET" --log-level=WARNING $(CMAKE_ARGS)
	cmake --build --preset "$$SOAK_PRESET" --parallel $$(nproc) --target soak
	scripts/soak "build/$$SOAK_PRESET" --seconds "$$SOAK_SECONDS" $${SOAK_SEED:+--seed "$$SOAK_SEED"}

test-package: $(VENV)/.has-build ## Check that the package installs and works outside the checkout
	scripts/check-package $(PYTHON)

.PHONY: fuzz
fuzz: export FUZZ_SECONDS := $(or $(value SECONDS),60)
fuzz: export FUZZ_ONLY := $(value ONLY)
fuzz: install $(VENV)/.has-fuzz ## Fuzz each parser, or those in ONLY="a b", for SECONDS=60
	scripts/need-packages libgtest-dev pkg-config ccache clang-19 libclang-rt-19-dev llvm-19
	CXX=clang++-19 cmake --preset fuzz --log-level=WARNING
	cmake --build build/fuzz --parallel $$(nproc) --target fuzz_test
	$(BIN)/python tests/fuzz/run.py build/fuzz --seconds "$$FUZZ_SECONDS" --only "$$FUZZ_ONLY"

library: $(VENV)/.has-build
	cmake -G Ninja -B build/library --log-level=WARNING $(CMAKE_ARGS)
	cmake --build build/library --parallel $$(nproc) --target devhal

symbols: library ## Rewrite the list of the library's exported symbols, after a change to the API
	scripts/list-symbols build/library/lib/libdevhal.so > src/exports.txt

julia: library ## Build the library for julia/DevHAL; then start Julia with scripts/julia
	install -D -t julia/DevHAL/deps build/library/lib/libdevhal.so build/library/lib/devhal-keeper
	scripts/julia -e 'using DevHAL; println("DevHAL works: ", mx.ones(2), ". Start scripts/julia.")'

test-julia: julia ## Test the Julia package, on the CUDA stand-in too if `make test` has built it
	DEVHAL_DUMP_PATH=$(CURDIR)/build/dumps \
	$(if $(wildcard build/release/standins/cuda),scripts/on-standin cuda build/release) \
	  scripts/julia --threads=3 -O0 julia/DevHAL/test/runtests.jl

# Lets another Python of the same minor version load the package that `make install` built.
.PHONY: link-package peers
WITH_PACKAGE = PYTHONPATH=$(CURDIR)/build/peers
link-package: install
	mkdir -p build/peers
	ln -sfn "$$($(BIN)/python -c 'import devhal; print(*devhal.__path__)')" build/peers/devhal

peers: link-package
	scripts/need-conda .conda/peers python=$$($(BIN)/python -V | grep -o '3\.[0-9]*') \
	  'numpy>=2' pytorch-cpu numba 'transformers>=5' pytest pytest-timeout

test-peers: peers ## Test with PyTorch, Numba and transformers, which come from conda-forge
	$(WITH_PACKAGE) .conda/peers/bin/python -m pytest -q tests/peers

browser-packages: $(VENV)/.has-browser
	scripts/need-packages chromium chromium-driver fonts-dejavu-core

test-viewer: browser-packages install $(VENV)/.has-test ## Test the memory viewer's page in Chromium
	$(BIN)/python -m pytest -q tests/browser

test-perfetto: install $(VENV)/.has-test $(VENV)/.has-perfetto ## Have Perfetto's trace processor read a timeline
	command -v node >/dev/null || scripts/need-packages nodejs
	$(BIN)/python -m pytest -q tests/perfetto

bench-tools: install ## Time what the race checker and a trace add to a tiny op
	scripts/need-packages libtbb-dev
	cmake --preset bench --log-level=WARNING
	cmake --build --preset bench --target tools_benchmark
	$(BIN)/python benchmarks/tools.py --native build/bench/bin/tools_benchmark

bench-viewer: browser-packages install ## Time recording, snapshots and the viewer with a million events
	PYTHONPATH=scripts $(BIN)/python benchmarks/viewer.py

pictures: browser-packages peers ## Make the pictures in docs/ again
	$(WITH_PACKAGE) $(BIN)/python scripts/pictures .conda/peers/bin/python

SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cu' '*.cuh' '*.c')

lint: lint-quick tidy ## Run the linters and mypy

lint-quick: install $(VENV)/.has-browser $(VENV)/.has-lint $(VENV)/.has-examples
	@clang-format --dry-run --Werror $(SOURCES)
	ruff check . && ruff format --check .
	mypy --package devhal && MYPYPATH=benchmarks mypy examples benchmarks scripts/*.py scripts/gpu_check scripts/pictures

tidy: $(VENV)/.has-build $(VENV)/.has-lint
	scripts/need-packages libgtest-dev libtbb-dev
	cmake --preset lint --log-level=WARNING -DPython_EXECUTABLE=$(abspath $(BIN))/python
	scripts/tidy build/lint

format: $(VENV)/.has-lint ## Format the source
	@clang-format -i $(SOURCES)
	ruff check --fix-only --quiet . && ruff format --quiet .

bench: install ## Compare speed with NumPy, PyTorch, MLX and oneTBB; see docs/performance.md
	scripts/need-packages libtbb-dev
	cmake --preset bench --log-level=WARNING
	cmake --build --preset bench --target streams_benchmark
	$(BIN)/python benchmarks/compare.py --peers $(PEERS) --native build/bench/bin/streams_benchmark

.PHONY: bench-tasks
bench-tasks: export BENCH_TASKS := $(or $(value TASKS),100000)
bench-tasks: $(VENV)/.has-build ## Compare TASKS=100000 dependent tasks with OpenMP, oneTBB and, if installed, StarPU
	scripts/need-packages libtbb-dev pkg-config
	cmake --preset bench --log-level=WARNING
	cmake --build --preset bench --target tasks_benchmark
	STARPU_HOME=$(CURDIR)/build/bench STARPU_SILENT=1 build/bench/bin/tasks_benchmark "$$BENCH_TASKS"

.PHONY: bench-kernels
bench-kernels: peers opencl-packages ## Compare users' kernels with PyTorch, Numba and PyOpenCL, and time graphs
	$(WITH_PACKAGE) .conda/peers/bin/python benchmarks/kernels.py
	$(BIN)/python benchmarks/opencl_kernels.py
	$(BIN)/python benchmarks/graphs.py

.PHONY: bench-engines
bench-engines: $(VENV)/.has-build ## Time growth in place, sleep and MemPools, beside copies and bare system calls
	scripts/need-packages libtbb-dev
	cmake --preset bench --log-level=WARNING
	cmake --build --preset bench --target engine_benchmark
	build/bench/bin/engine_benchmark

.PHONY: bench-python
bench-python: install ## Time await, and the launch of a C function beside a Python function's
	$(BIN)/python benchmarks/python_streams.py

bench-shared: install ## Compare passing tensors between processes with PyTorch and the stdlib
	$(BIN)/python benchmarks/shared.py --peers $(PEERS)

bench-serve: install ## Compare the inference server with the same program in PyTorch and NumPy
	PYTHONPATH=examples/serve $(BIN)/python benchmarks/serving.py --peers $(PEERS)

# The peers get their own environment, since PyPI's PyTorch takes gigabytes.
bench-generate: export GENERATE_PEERS := $(or $(value TORCH),.conda/venv-generate/bin/python)
bench-generate: install $(VENV)/.has-examples ## Compare the language model with llama.cpp, which it builds, and transformers
	$(if $(value TORCH),,$(MAKE) VENV=.conda/venv-generate .conda/venv-generate/.has-generate-peers)
	PYTHONPATH=examples/generate $(BIN)/python benchmarks/generate.py --peers "$$GENERATE_PEERS"

gpu-kit: $(VENV)/.made ## Gather what gpu-check needs offline, with the traces in TRACES=folder
	scripts/gpu-kit $(BIN)/python .gpu-kit "$$TRACES"

gpu-check ascend-check gpu-rehearsal: export CHECK_STEPS := $(value STEPS)
gpu-check ascend-check: export CHECK_OUTPUT := $(value OUTPUT)
gpu-check ascend-check: export CHECK_SECONDS := $(value SECONDS)
CHECK_OPTIONS = --steps "$$CHECK_STEPS" $${CHECK_OUTPUT:+--output "$$CHECK_OUTPUT"} \
  $${CHECK_SECONDS:+--seconds "$$CHECK_SECONDS"}

gpu-check: ## Test and benchmark on a real GPU, offline, with STEPS="a b" and OUTPUT=folder; see docs/gpu-check.md
	$(PYTHON) scripts/gpu-check $(CHECK_OPTIONS) $${TRACES:+--traces "$$TRACES"}

.PHONY: gpu-rehearsal test-nvidia
gpu-rehearsal: cuda-headers $(VENV)/.has-build ## Rehearse gpu-check on the stand-in, as on a GPU host
	scripts/need-packages libgtest-dev pkg-config ccache
	scripts/need-conda .conda/rehearsal gxx_linux-64=13 python=3.12 'numpy>=2'
	cmake --preset release --log-level=WARNING $(CMAKE_ARGS)
	cmake --build --preset release --target cuda_standin
	scripts/gpu-rehearsal $(BIN)/python .conda/rehearsal build/release/standins/cuda build/rehearsal \
	  STEPS="$$CHECK_STEPS"

test-nvidia: install $(VENV)/.has-test ## Test on NVIDIA's real driver library, with no GPU
	scripts/need-conda .conda/nvidia-12 cuda-compat=12
	scripts/need-conda .conda/nvidia-13 cuda-compat=13
	$(BIN)/python -m pytest -q tests/nvidia

ascend-check: ## Test on a real Ascend device; see docs/ascend.md
	[ -d .gpu-kit ] || $(MAKE) gpu-kit
	$(PYTHON) scripts/gpu-check --target Ascend --seconds 3600 --patience 300 \
	  --report build/ascend-report.md $(CHECK_OPTIONS)

MALLOCS = libtcmalloc-minimal4 libjemalloc2 libmimalloc-dev

bench-pool: install ## Compare the pool with other allocators, on TRACES="a.csv b.csv" or made-up ones
	scripts/need-packages libtbb-dev $(MALLOCS)
	cmake --preset bench --log-level=WARNING
	cmake --build --preset bench --target pool_bench
	$(BIN)/python benchmarks/pool/run.py build/bench/bin/pool_bench $(TRACES)

bench-opencl: opencl-packages install ## Compare speed with PyOpenCL and CLBlast, on the first OpenCL device
	$(BIN)/python benchmarks/opencl.py

bench-numpy: install ## Time NumPy programs with our pool under them
	scripts/need-packages $(MALLOCS)
	$(BIN)/python benchmarks/numpy_allocator.py

.PHONY: bench-torch
bench-torch: export BENCH_PYTHON := $(or $(value TORCH),.conda/peers/bin/python)
bench-torch: $(if $(value TORCH),link-package,peers) ## Time PyTorch programs with our pool under them; TORCH=python picks the PyTorch
	scripts/need-packages $(MALLOCS)
	$(WITH_PACKAGE) $(BIN)/python benchmarks/torch_allocator.py --python "$$BENCH_PYTHON"

clean: ## Remove the builds and the virtual environment
	rm -rf build dist .conda julia/DevHAL/deps $(VENV)
