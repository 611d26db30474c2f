# Each target installs what it needs: Python packages into $(VENV), Debian packages through apt, and
# other programs from conda-forge into .conda. A user's text reaches a command through the
# environment, so that the shell never reads it.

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
HAS := $(VENV)/.has

# Every target that is spelled with letters and dashes alone is a command, not a file.
.PHONY: $(shell sed -n 's/^\([a-z][a-z -]*\):.*/\1/p' Makefile)
.NOTPARALLEL:

help:
	@awk -F':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z].*## / {printf "  %-22s %s\n", $$1, $$2}' Makefile

$(VENV)/.ready:
	scripts/make-venv $(PYTHON) $(VENV)
	touch $@

# Installs one of pyproject.toml's dependency groups.
.PRECIOUS: $(HAS)-%
$(HAS)-%: pyproject.toml $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

cpp-tools: $(HAS)-build
	@scripts/need-packages ccache libgtest-dev libtbb-dev pkg-config

# $(call build,PRESET,TARGET) configures build/PRESET, and builds the target or else everything.
define build
	cmake --preset $(1) --log-level=WARNING $(CMAKE_ARGS)
	cmake --build build/$(1) --parallel $$(nproc) $(if $(2),--target $(2))
endef

##@ Use

install: $(HAS)-build ## Build the package, and install it into .venv
	@echo "Building devhal; the first build takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall \
	  --config-settings=build-dir=$(PACKAGE_BUILD) .

demo: export DEMO_INPUT := $(value INPUT)
demo: install ## Run a multi-stream pipeline, on INPUT=file.npy if that is given
	$(BIN)/python examples/pipeline.py $${DEMO_INPUT:+-- "$$DEMO_INPUT"}

serve: install $(HAS)-examples ## Run an inference server
	$(BIN)/python examples/serve/embed.py

generate: export GENERATE_MODEL := $(value MODEL)
generate: export GENERATE_DEVICE := $(or $(value DEVICE),cpu)
generate: install $(HAS)-examples ## Chat with a language model, with MODEL=folder and DEVICE=gpu if given
	@$(BIN)/python examples/generate/chat.py --device="$$GENERATE_DEVICE" \
	  $${GENERATE_MODEL:+--model="$$GENERATE_MODEL"}

library: $(HAS)-build
	$(call build,library,devhal)

julia: library ## Build the library for julia/DevHAL; then start Julia with scripts/julia
	install -D -t julia/DevHAL/deps build/library/lib/libdevhal.so build/library/lib/devhal-keeper
	scripts/julia -e 'using DevHAL; println("DevHAL works: ", mx.ones(2), ". Start scripts/julia.")'

docs: install $(HAS)-docs ## Build the manual as a site, in build/docs/html
	@scripts/need-packages doxygen
	rm -rf build/docs
	sphinx-build --quiet --fail-on-warning --keep-going docs build/docs/html

wheel: $(HAS)-wheel ## Build an sdist, and from it a manylinux_2_28 wheel, in dist/
	scripts/build-wheel $(BIN)/python dist

##@ Edit

test-one: export ONE_TEST := $(value TEST)
test-one: export ONE_ONLY := $(value ONLY)
test-one: cpp-tools $(HAS)-test ## Build and run the C++ or Python file TEST=path, or its tests named like ONLY=word
	@$(BIN)/python scripts/test-one "$$ONE_TEST" "$$ONE_ONLY"

SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cu' '*.cuh' '*.c')

format: $(HAS)-lint ## Format the source
	@clang-format -i $(SOURCES)
	ruff check --fix-only --quiet . && ruff format --quiet .

lint: lint-quick tidy ## Run all the linters

lint-quick: lint-style lint-types ## Run all the linters but clang-tidy

lint-style: $(HAS)-lint
	@clang-format --dry-run --Werror $(SOURCES)
	ruff check . && ruff format --check .

lint-types: install $(HAS)-browser $(HAS)-docs $(HAS)-examples $(HAS)-lint
	mypy --package devhal
	MYPYPATH=benchmarks mypy --scripts-are-modules examples benchmarks docs/*.py scripts/*.py \
	  scripts/gpu_check scripts/pictures scripts/test-one

lint-workflow: ## Check the hosted workflow with actionlint
	scripts/need-conda .conda/actionlint actionlint
	.conda/actionlint/bin/actionlint

tidy: export TIDY_FILES := $(value FILES)
tidy: cpp-tools $(HAS)-lint ## Run clang-tidy, on FILES="a.cpp folder" if given
	cmake --preset lint --log-level=WARNING -DPython_EXECUTABLE=$(abspath $(BIN))/python
	scripts/tidy build/lint $$TIDY_FILES

symbols: library ## Rewrite the list of the library's exported symbols, after a change to the API
	scripts/list-symbols build/library/lib/libdevhal.so > src/exports.txt

pictures: browser-packages peers ## Make the manual's pictures again
	$(WITH_PACKAGE) $(BIN)/python scripts/pictures .conda/peers/bin/python

clean: ## Remove the builds and the virtual environment
	rm -rf build dist .conda julia/DevHAL/deps $(VENV)

##@ Test

test: test-cpp test-python test-cuda test-ascend test-opencl ## Run the next five

test-cpp: cpp-tools ## The C++ tests
	$(call build,release)
	ctest --preset release --parallel $$(nproc)

test-python: install $(HAS)-test $(HAS)-examples ## The Python tests, on the CPU
	$(BIN)/python -m pytest -q

test-cuda: test-cpp install $(HAS)-test ## The same on the CUDA stand-in, after `make cuda-headers`
	@if [ -d build/release/standins/cuda ]; then \
	  scripts/on-standin cuda build/release $(BIN)/python -m pytest -q; \
	else echo "The CUDA tests are left out: they need NVIDIA's headers (make cuda-headers)."; fi

test-ascend: test-cpp install $(HAS)-test ## The same on the Ascend stand-in
	scripts/on-standin ascend build/release $(BIN)/python -m pytest -q

opencl-packages: $(HAS)-opencl
	scripts/need-packages pocl-opencl-icd ocl-icd-libopencl1 opencl-c-headers libclblast-dev

test-opencl: opencl-packages test-cpp install $(HAS)-test ## The same on OpenCL, on two devices of PoCL
	$(call build,release,opencl_declarations strict_opencl)
	scripts/on-opencl pocl build/release tests/drivers/opencl/run-suites build/release
	scripts/on-opencl pocl build/release $(BIN)/python -m pytest -q

TOOLKIT = $(wildcard $(addsuffix /include/cublas_api.h,$(CUDA_HOME) $(CUDA_PATH) /usr/local/cuda))

cuda-headers: $(HAS)-nvml $(if $(TOOLKIT),,$(HAS)-cuda-headers) ## Install what the CUDA stand-in needs

##@ Test further (.ci/run runs these too)

# GCC 12's leak check misreads a thread-local block that starts 16 bytes into a page, and crashes
# (google/sanitizers issue 1322). This option stops it from guessing those blocks' bounds.
asan soak: export ASAN_OPTIONS := intercept_tls_get_addr=0:$(ASAN_OPTIONS)

asan tsan: cpp-tools ## The C++ tests under the sanitizers
	$(call build,$@)
	ctest --preset $@ --parallel $$(nproc)

# Each gets its own build folder, at the same depth, so that ccache supplies all but the bindings.
PYTHON_VERSIONS ?= 3.10 3.14
with_python = PYTHON=.conda/python-$(1)/bin/python VENV=.conda/venv-$(1) PACKAGE_BUILD=build/package-$(1)

other-pythons:
	set -e; for version in $(PYTHON_VERSIONS); do \
	  scripts/need-conda .conda/python-$$version python=$$version; \
	done
	scripts/need-conda .conda/python-free python-freethreading=3.14

test-python-versions: other-pythons cpp-tools ## The library's Python tests, with PYTHON_VERSIONS="3.10 3.14"
	set -e; for version in $(PYTHON_VERSIONS); do $(MAKE) test-library $(call with_python,$$version); done

test-library: install $(HAS)-test
	$(BIN)/python -m pytest -q --ignore=tests/python/examples --ignore=tests/python/project

test-free-threaded: other-pythons cpp-tools ## What free-threaded Python does
	$(MAKE) install .conda/venv-free/.has-pytest $(call with_python,free)
	PYTHON_GIL=1 .conda/venv-free/bin/python -m pytest -q tests/free_threaded

test-package: wheel ## The wheel, outside the checkout and on glibc 2.28
	scripts/check-package $(PYTHON) dist/devhal-*.whl

test-opencl-others: test-opencl ## On Intel's OpenCL, and under Oclgrind
	scripts/need-packages oclgrind
	tests/drivers/opencl/run-foreign build/release $(BIN)/python

test-nvidia: install $(HAS)-test ## On NVIDIA's real driver library, with no GPU
	scripts/need-conda .conda/nvidia-12 cuda-compat=12
	scripts/need-conda .conda/nvidia-13 cuda-compat=13
	$(BIN)/python -m pytest -q tests/nvidia

test-ascend-headers: $(VENV)/.ready ## Our Ascend declarations, against Huawei's headers
	scripts/check-ascend-headers $(BIN)/python

test-julia: julia ## The Julia package, on the CUDA stand-in too if `make test` has built it
	DEVHAL_DUMP_PATH=$(CURDIR)/build/dumps \
	$(if $(wildcard build/release/standins/cuda),scripts/on-standin cuda build/release) \
	  scripts/julia --threads=3 -O0 julia/DevHAL/test/runtests.jl

# Lets another Python of the same minor version load the package that `make install` built.
WITH_PACKAGE = PYTHONPATH=$(CURDIR)/build/peers
link-package: install
	mkdir -p build/peers
	ln -sfn "$$($(BIN)/python -c 'import devhal; print(*devhal.__path__)')" build/peers/devhal

peers: link-package
	scripts/need-conda .conda/peers python=$$($(BIN)/python -V | grep -o '3\.[0-9]*') \
	  'numpy>=2' pytorch-cpu numba 'transformers>=5' pytest pytest-timeout

test-peers: peers ## Beside PyTorch, Numba and transformers
	$(WITH_PACKAGE) .conda/peers/bin/python -m pytest -q tests/peers

browser-packages: $(HAS)-browser
	scripts/need-packages chromium chromium-driver fonts-dejavu-core

test-viewer: browser-packages install $(HAS)-test ## The memory viewer's page, in Chromium
	$(BIN)/python -m pytest -q tests/browser

test-perfetto: install $(HAS)-test $(HAS)-perfetto ## A timeline, through Perfetto's trace processor
	command -v node >/dev/null || scripts/need-packages nodejs
	$(BIN)/python -m pytest -q tests/perfetto

##@ Long runs and hardware (see docs/internals/testing.md)

soak: export SOAK_PRESET := $(or $(value SANITIZER),release)
soak: export SOAK_SECONDS := $(or $(value SECONDS),60)
soak: export SOAK_SEED := $(value SEED)
soak: opencl-packages cpp-tools ## Check random work for SECONDS=60, with SEED=n and SANITIZER=asan or tsan if given
	$(call build,"$$SOAK_PRESET",soak)
	scripts/soak "build/$$SOAK_PRESET" --seconds "$$SOAK_SECONDS" $${SOAK_SEED:+--seed "$$SOAK_SEED"}

fuzz: export FUZZ_SECONDS := $(or $(value SECONDS),60)
fuzz: export FUZZ_ONLY := $(value ONLY)
fuzz: install cpp-tools $(HAS)-fuzz ## Fuzz each parser, or those in ONLY="a b", for SECONDS=60
	scripts/need-packages clang-19 libclang-rt-19-dev llvm-19
	$(call build,fuzz,fuzz_test)
	$(BIN)/python tests/fuzz/run.py build/fuzz --seconds "$$FUZZ_SECONDS" --only "$$FUZZ_ONLY"

gpu-kit: $(VENV)/.ready ## Gather what gpu-check needs offline, with the traces in TRACES=folder
	scripts/gpu-kit $(BIN)/python .gpu-kit "$$TRACES"

gpu-check ascend-check gpu-rehearsal: export CHECK_STEPS := $(value STEPS)
gpu-check ascend-check: export CHECK_OUTPUT := $(value OUTPUT)
gpu-check ascend-check: export CHECK_SECONDS := $(value SECONDS)
CHECK_OPTIONS = --steps "$$CHECK_STEPS" $${CHECK_OUTPUT:+--output "$$CHECK_OUTPUT"} \
  $${CHECK_SECONDS:+--seconds "$$CHECK_SECONDS"}

gpu-check: ## Test and benchmark on a real GPU, offline, with STEPS="a b" and OUTPUT=folder
	$(PYTHON) scripts/gpu-check $(CHECK_OPTIONS) $${TRACES:+--traces "$$TRACES"}

gpu-rehearsal: cuda-headers cpp-tools ## Rehearse gpu-check on the stand-in, as on a GPU host
	scripts/need-conda .conda/rehearsal gxx_linux-64=13 python=3.12 'numpy>=2'
	$(call build,release,cuda_standin)
	scripts/gpu-rehearsal $(BIN)/python .conda/rehearsal build/release/standins/cuda build/rehearsal \
	  STEPS="$$CHECK_STEPS"

ascend-check: ## Test on a real Ascend device
	[ -d .gpu-kit ] || $(MAKE) gpu-kit
	$(PYTHON) scripts/gpu-check --target Ascend --seconds 3600 --patience 300 \
	  --report build/ascend-report.md $(CHECK_OPTIONS)

##@ Benchmarks (see docs/performance.md; most take OPTIONS=--help)

bench: install cpp-tools ## Ops and streams, beside NumPy, oneTBB, and PyTorch and MLX in PEERS=python
	$(call build,bench,streams_benchmark)
	$(BIN)/python benchmarks/compare.py --peers $(PEERS) --native build/bench/bin/streams_benchmark $(OPTIONS)

bench-tasks: export BENCH_TASKS := $(or $(value TASKS),100000)
bench-tasks: cpp-tools ## TASKS=100000 dependent tasks, beside OpenMP, oneTBB and, if installed, StarPU
	$(call build,bench,tasks_benchmark)
	STARPU_HOME=$(CURDIR)/build/bench STARPU_SILENT=1 build/bench/bin/tasks_benchmark "$$BENCH_TASKS"

bench-kernels: peers opencl-packages ## Users' kernels, beside PyTorch, Numba and PyOpenCL; graphs
	$(WITH_PACKAGE) .conda/peers/bin/python benchmarks/kernels.py
	$(BIN)/python benchmarks/opencl_kernels.py
	$(BIN)/python benchmarks/graphs.py

bench-python: install ## await, and the launch of a C function beside a Python function's
	$(BIN)/python benchmarks/python_streams.py

bench-opencl: opencl-packages install ## Ops on the first OpenCL device, beside PyOpenCL and CLBlast
	$(BIN)/python benchmarks/opencl.py $(OPTIONS)

bench-serve: install ## The inference server, beside the same program in PyTorch and NumPy
	PYTHONPATH=examples/serve $(BIN)/python benchmarks/serving.py --peers $(PEERS) $(OPTIONS)

# The peers get their own environment, since PyPI's PyTorch takes gigabytes. llama.cpp is built from
# source, for this processor.
bench-generate: export GENERATE_PEERS := $(or $(value TORCH),.conda/venv-generate/bin/python)
bench-generate: export PIP_NO_BINARY := llama-cpp-python
bench-generate: install $(HAS)-examples ## The language model, beside llama.cpp and transformers
	$(if $(value TORCH),,$(MAKE) VENV=.conda/venv-generate .conda/venv-generate/.has-generate-peers)
	PYTHONPATH=examples/generate $(BIN)/python benchmarks/generate.py --peers "$$GENERATE_PEERS" $(OPTIONS)

mallocs:
	scripts/need-packages libtcmalloc-minimal4 libjemalloc2 libmimalloc-dev

bench-pool: install cpp-tools mallocs ## The pool beside other allocators, on TRACES="a.csv b.csv" or made-up ones
	$(call build,bench,pool_bench)
	$(BIN)/python benchmarks/pool/run.py build/bench/bin/pool_bench $(TRACES) $(OPTIONS)

bench-engines: cpp-tools ## Growth in place, sleep and MemPools, beside copies and bare system calls
	$(call build,bench,engine_benchmark)
	build/bench/bin/engine_benchmark

bench-torch: export BENCH_PYTHON := $(or $(value TORCH),.conda/peers/bin/python)
bench-torch: $(if $(value TORCH),link-package,peers) mallocs ## PyTorch programs with our pool under them; TORCH=python picks the PyTorch
	$(WITH_PACKAGE) $(BIN)/python benchmarks/torch_allocator.py --python "$$BENCH_PYTHON" $(OPTIONS)

bench-numpy: install mallocs ## NumPy programs with our pool under them
	$(BIN)/python benchmarks/numpy_allocator.py $(OPTIONS)

bench-shared: install ## Tensors between processes, beside PyTorch and the standard library
	$(BIN)/python benchmarks/shared.py --peers $(PEERS) $(OPTIONS)

bench-tools: install cpp-tools ## What the race checker and a trace add to a tiny op
	$(call build,bench,tools_benchmark)
	$(BIN)/python benchmarks/tools.py --native build/bench/bin/tools_benchmark $(OPTIONS)

bench-viewer: browser-packages install ## Recording, snapshots and the viewer, with a million events
	PYTHONPATH=scripts $(BIN)/python benchmarks/viewer.py
