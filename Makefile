# Each target installs what it needs first. docs/development.md describes them.
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
DIR ?= /usr/share/tuxpaint/stamps
BIN := $(CURDIR)/.venv/bin
CMAKE := cmake -G Ninja -S . --log-level=WARNING
CTEST := ctest -j $(JOBS) --output-on-failure --test-dir
PYTEST := $(BIN)/python -m pytest

export PYTHONPATH := $(CURDIR)/build/release/python
export RAMET_MINIO := $(CURDIR)/.venv/minio/bin/minio
export RAMET_OLD_LANCE := $(CURDIR)/.venv/old-lance
export AWS_EC2_METADATA_DISABLED := true
# Packages are installed without bytecode, so each process would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: build install demo test lint format test-c test-threads test-python test-long test-torch \
        test-ray test-browser test-models test-oldest test-storage test-engines test-datasets test-neon test-install soak fuzz coverage bench wheel clean \
        setup-% release

setup-%:
	@scripts/setup.sh $*

build: setup-build
	$(CMAKE) -B build/release
	cmake --build build/release -j $(JOBS)

install: build
	cmake --install build/release --prefix $(PREFIX)

demo: setup-demo build
	@scripts/demo.sh build/release/ramet "$(DIR)"

release: setup-test
	$(CMAKE) -B build/release -DRAMET_WERROR=ON -DRAMET_TESTS=ON -DRAMET_PYTHON=ON \
	    -DPython_EXECUTABLE=$(BIN)/python
	cmake --build build/release -j $(JOBS) -t ramet_shared ramet_static cli/all ramet_python

# The linters take the time that the tests leave idle.
test: release
	nice -n 19 scripts/lint.sh build/release $(JOBS) >build/lint.log 2>&1 & \
	    $(MAKE) test-c test-threads test-python; tests=$$?; \
	    wait $$!; linters=$$?; cat build/lint.log; exit $$((tests | linters))

test-c test-threads test-python: export TMPDIR := $(shell scripts/scratch.sh)

test-c: setup-test
	$(CMAKE) -B build/sanitized -DRAMET_WERROR=ON -DRAMET_TESTS=ON -DCMAKE_BUILD_TYPE=Debug \
	    -DCMAKE_C_FLAGS_DEBUG="-g1 -Og" -DRAMET_SANITIZE=address,undefined
	cmake --build build/sanitized -j $(JOBS) -t tests/c/all
	RAMET_SWEEP_STEP=$(or $(STEP),8) $(CTEST) build/sanitized

THREADED := test_base test_threads test_s3 test_s3_minio test_disk_cache test_search
test-threads: setup-test
	$(CMAKE) -B build/threads -DRAMET_TESTS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-g1 \
	    -DRAMET_SANITIZE=thread
	cmake --build build/threads -j $(JOBS) -t $(THREADED)
	scripts/fixed-addresses.sh $(CTEST) build/threads -R "^($$(echo $(THREADED) | tr ' ' '|'))$$"

test-python: release
	scripts/build-released.sh $(JOBS)
	$(PYTEST) -n $(JOBS) -q

lint: release
	scripts/lint.sh build/release $(JOBS)

format: setup-test
	git ls-files '*.c' '*.h' | xargs clang-format -i
	$(BIN)/ruff format .

test-storage: release
	RAMET_BACK_ENDS="memory obstore obstore_s3" $(PYTEST) -n $(JOBS) -q \
	    -k "memory or obstore" \
	    $(patsubst %,tests/python/test_%.py,remotes shared_features other_storage \
	        tables branches transactions payloads merge diff maintenance \
	        cleanup retention erase clone repack verify external search derive python_api \
	        records_stores records_context)

test-long: release
	scripts/build-released.sh $(JOBS)
	$(PYTEST) -n $(JOBS) -m long

test-torch: setup-torch release
	$(PYTEST) -m torch

test-browser: setup-browser release
	$(PYTEST) -m browser

test-models: setup-models release
	$(PYTEST) -m models

test-ray: setup-ray release
	$(PYTEST) -m ray

test-oldest: setup-oldest release
	.venv/oldest/bin/python -m pytest -m "not long" -k "not s3 or ray" $(addprefix tests/python/test_, \
	    every_output.py python_integrations.py python_credentials.py python_torch.py ray.py)

test-engines: setup-engines release
	$(PYTEST) -m engines

test-datasets: setup-datasets release
	$(PYTEST) -m datasets

test-neon: setup-neon release
	scripts/test-neon.sh $(JOBS)
	$(PYTEST) -m neon

test-install: setup-wheel release
	$(PYTEST) -m install

soak: release
	cmake --build build/release -j $(JOBS) -t test_simulator test_remote_simulator
	scripts/soak.sh build/release/tests/c/test_simulator $(or $(SEEDS),20000) $(JOBS)
	RAMET_ALL_SAFEGUARDS=1 build/release/tests/c/test_remote_simulator
	scripts/soak.sh build/release/tests/c/test_remote_simulator $(or $(SEEDS),20000) $(JOBS)

fuzz: setup-fuzz
	scripts/fuzz.sh $(or $(SECONDS),600) $(TARGETS)

coverage: setup-coverage
	scripts/coverage.sh $(JOBS)

bench: setup-bench release
	$(BIN)/python bench/run.py $(ARGS)

wheel: setup-wheel
	scripts/wheel.sh

clean:
	rm -rf build dist
