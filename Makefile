# A thin front to CMake. docs/building.md and docs/testing.md describe the targets.

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export PREFIX

# Many tests spend their time asleep, so one more runs than there are cores.
CTEST = ctest --output-on-failure --no-tests=error --parallel $$(($(JOBS) + 1)) --test-dir
STRICT = -DWEFT_TESTS=ON -DCMAKE_C_FLAGS=-Werror
ASAN = $(STRICT) -DWEFT_ABIS=standard -DWEFT_SANITIZE=address,undefined
TSAN = $(STRICT) -DWEFT_ABIS=standard -DWEFT_SANITIZE=thread
# ThreadSanitizer cannot start if the kernel randomises addresses more than it expects.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

CLANG = $(STRICT) -DCMAKE_C_COMPILER=clang
AARCH64 = $(STRICT) -DWEFT_ABIS=standard -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake
NO_AVX = $(STRICT) -DWEFT_ABIS=standard -DWEFT_EMULATOR='qemu-x86_64 -cpu Nehalem'
FUZZ = $(ASAN) -DCMAKE_C_COMPILER=clang -DWEFT_FUZZ=ON
FUZZ_SECONDS ?= 30
PORT_PROGRAMS = --target tests.type tests.op tests.p2p
PORT_TESTS = -R '^(type|op|p2p)\.'
PYTHON_TEST = PYTHONPATH=tests/support python3 -B

# $(call build,FOLDER,CMAKE OPTIONS,BUILD OPTIONS). It always configures, to find what has been installed since.
build = cmake -S . -B $(1) -G Ninja $(2) && cmake --build $(1) --parallel $(JOBS) $(3)

.PHONY: test-gpu test-guest test-faults test-cluster fuzz package exports coverage test-release test-ports test-clang test-aarch64 test-no-avx
.PHONY: all demo bench install test test-plain test-asan test-tsan test-slow test-mpich test-openmpi test-abi test-apps test-packages clean
.NOTPARALLEL:

all:
	@scripts/get-packages build
	$(call build,build)

demo:
	@scripts/get-packages build
	$(call build,build,,--target weft_standard mpiexec)
	build/bin/mpicc examples/hello.c -o build/hello
	build/bin/mpiexec -n 4 build/hello

bench: all
	python3 -B bench/run.py --prefix build $(BENCH)

install: all
	cmake --install build --prefix "$$PREFIX"

package:
	@scripts/get-packages build package
	$(call build,build)
	scripts/package build

exports: test-packages all
	python3 -B tests/abi/exports.py build

test: test-plain test-asan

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
	TEST_BUILD="$$PWD/build-test" $(PYTHON_TEST) tests/mishaps/slow.py

test-gpu: test-packages
	$(call build,build-test,$(STRICT))
	tests/gpu/run build-test

test-cluster:
	@scripts/get-packages build cluster
	$(call build,build-test,$(STRICT))
	TEST_BUILD="$$PWD/build-test" $(PYTHON_TEST) -m unittest discover -v -s tests/cluster -p 'check_*.py'

test-guest:
	@scripts/get-packages build guest
	$(call build,build-test,$(STRICT),--target tests.io tests.p2p tests.coll tests.rma tests.net)
	tests/guest/run build-test "$${TESTS:-.}"

fuzz:
	@scripts/get-packages build fuzz
	$(call build,build-fuzz,$(FUZZ),--target tests.fuzz)
	tests/fuzz/run build-fuzz $(FUZZ_SECONDS)

test-faults: test-packages
	$(call build,build-test,$(STRICT))
	for test in tests/*/faults_*.py; do TEST_BUILD="$$PWD/build-test" $(PYTHON_TEST) $$test || exit; done

test-mpich test-openmpi: test-%: test-packages
	$(call build,build-$*,$(STRICT) -DWEFT_ABIS=$*)
	$(CTEST) build-$* -E '^lint\.'

test-abi: all
	@scripts/get-packages abi
	reference=$$(scripts/get-mpich5) && python3 -B tests/abi/compare.py build "$$reference"
	four=$$(scripts/get-openmpi 4) && five=$$(scripts/get-openmpi 5) && \
	    python3 -B tests/abi/compare_open_mpi.py build "$$four" "$$five"

test-apps: all
	@scripts/get-packages apps
	apps=$$(tests/apps/install) && python3 -B tests/apps/run.py build "$$apps"
	apps=$$(scripts/get-openmpi 5) && python3 -B tests/apps/run.py build "$$apps" --abi openmpi

test-release: test-packages package
	TEST_BUILD="$$PWD/build" $(PYTHON_TEST) tests/release/check.py

test-ports: test-clang test-aarch64 test-no-avx

test-clang: test-packages
	$(call build,build-clang,$(CLANG))
	$(CTEST) build-clang $(PORT_TESTS)

test-aarch64:
	@scripts/get-packages build ports
	$(call build,build-aarch64,$(AARCH64),$(PORT_PROGRAMS))
	$(CTEST) build-aarch64 $(PORT_TESTS)

test-no-avx:
	@scripts/get-packages build ports
	$(call build,build-no-avx,$(NO_AVX),$(PORT_PROGRAMS))
	$(CTEST) build-no-avx $(PORT_TESTS)

# The counting code adds symbols to the libraries. A failed test does not prevent the report.
coverage:
	@scripts/get-packages build test coverage
	$(call build,build-coverage,-DWEFT_TESTS=ON -DWEFT_COVERAGE=ON)
	find build-coverage -name '*.gcda' -delete
	$(CTEST) build-coverage -R "$${TESTS:-.}" -E '^(lint\.|abi\.symbols)'; \
	    status=$$?; scripts/line_coverage.py build-coverage && exit $$status

clean:
	rm -rf build $(addprefix build-,test asan tsan clang aarch64 no-avx mpich openmpi coverage fuzz)
