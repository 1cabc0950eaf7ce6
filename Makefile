# A thin front to CMake. docs/building.md describes the targets.

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export PREFIX

CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) --test-dir
STRICT = -DWEFT_TESTS=ON -DCMAKE_C_FLAGS=-Werror
ASAN = $(STRICT) -DWEFT_ABIS=standard -DWEFT_SANITIZE=address,undefined
TSAN = $(STRICT) -DWEFT_ABIS=standard -DWEFT_SANITIZE=thread
# ThreadSanitizer cannot start if the kernel randomises addresses more than it expects.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

# $(call build,FOLDER,CMAKE OPTIONS)
build = { test -f $(1)/build.ninja || cmake -S . -B $(1) -G Ninja $(2); } && cmake --build $(1) --parallel $(JOBS)

.PHONY: all demo bench install test test-plain test-asan test-tsan test-slow test-abi test-apps test-packages clean
.NOTPARALLEL:

all:
	@scripts/get-packages build
	$(call build,build)

demo: all
	build/bin/mpicc examples/hello.c -o build/hello
	build/bin/mpiexec -n 4 build/hello

bench: all
	python3 -B bench/run.py --prefix build $(BENCH)

install: all
	cmake --install build --prefix "$$PREFIX"

test: test-plain test-asan test-tsan

test-packages:
	@scripts/get-packages build test

test-plain: test-packages
	$(call build,build-test,$(STRICT))
	$(CTEST) build-test

test-asan: test-packages
	$(call build,build-asan,$(ASAN))
	$(CTEST) build-asan

test-tsan: test-packages
	$(call build,build-tsan,$(TSAN))
	$(FIXED_ADDRESSES) $(CTEST) build-tsan

test-slow: test-packages
	$(call build,build-test,$(STRICT))
	TEST_BUILD="$$PWD/build-test" PYTHONPATH=tests/support python3 -B tests/mishaps/slow.py

test-abi: all
	@scripts/get-packages abi
	reference=$$(scripts/get-mpich5) && python3 -B tests/abi/compare.py build "$$reference"

test-apps: all
	@scripts/get-packages apps
	apps=$$(tests/apps/install) && python3 -B tests/apps/run.py build "$$apps"

clean:
	rm -rf build build-test build-asan build-tsan
