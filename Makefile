# A thin front to Meson. Each target installs the packages that it lacks.
BUILD ?= build
PREFIX ?= /usr/local
MESON_OPTIONS ?=
# For `make bench`: the rows or groups to measure (all of them), and the pairs of runs for each.
ROWS ?=
REPETITIONS ?= 9
# For `make fuzz`: libFuzzer's options, such as -max_total_time=600.
FUZZ ?= -seed=1 -runs=200000

.PHONY: all configured with-tests demo bench install dist deb lint format clean
.PHONY: test test-all test-long test-udp test-sanitizers test-asan test-tsan test-interop fuzz
.NOTPARALLEL:

all: configured
	@ninja -C '$(BUILD)'

configured:
	@scripts/need-packages.sh build
	@test -f '$(BUILD)/build.ninja' || scripts/configure.sh '$(BUILD)' -Dtests=disabled $(MESON_OPTIONS)
	@scripts/configure.sh '$(BUILD)'

with-tests:
	@scripts/need-packages.sh build test
	@scripts/configure.sh '$(BUILD)' -Dtests=enabled $(MESON_OPTIONS)

demo: all
	@scripts/demo.sh '$(BUILD)/adverb'

test: with-tests
	@scripts/test.sh '$(BUILD)'

test-all: test test-long test-udp test-sanitizers

test-udp: with-tests
	@scripts/test.sh '$(BUILD)' --suite udp

test-long: with-tests
	@scripts/need-packages.sh wheel
	@scripts/test.sh '$(BUILD)' --suite long

test-sanitizers: test-asan test-tsan

test-asan: SANITIZERS = address,undefined
test-tsan: SANITIZERS = thread
test-asan test-tsan: test-%:
	@scripts/need-packages.sh build test
	@scripts/configure.sh '$(BUILD)-$*' -Dtests=enabled -Db_lto=false -Doptimization=1 \
		-Db_sanitize=$(SANITIZERS)
	@scripts/fixed-layout.sh scripts/test.sh '$(BUILD)-$*' --suite sanitize

test-interop: with-tests
	@scripts/need-packages.sh interop
	@ninja -C '$(BUILD)'
	@ADVERB='$(abspath $(BUILD))/adverb' tests/interop/run.sh '$(BUILD)/guest'

fuzz:
	@scripts/need-packages.sh build test fuzz
	@scripts/fuzz.sh '$(BUILD)-fuzz' $(FUZZ)

bench: with-tests
	@scripts/need-packages.sh bench
	@ninja -C '$(BUILD)'
	@python3 -B bench/compare.py --build '$(BUILD)' --repetitions '$(REPETITIONS)' $(ROWS)

install: configured
	@scripts/configure.sh '$(BUILD)' --prefix="$$(realpath -ms '$(PREFIX:~/%=$(HOME)/%)')"
	@DESTDIR="$(if $(DESTDIR),$$(realpath -ms '$(DESTDIR)'))" meson install -C '$(BUILD)'

dist: configured
	@meson dist -C '$(BUILD)' --no-tests

deb:
	@scripts/need-packages.sh build deb
	@scripts/configure.sh '$(BUILD)-deb' -Dtests=disabled --prefix=/usr
	@packaging/deb.sh '$(BUILD)-deb'

lint: with-tests
	@scripts/need-packages.sh lint
	@scripts/lint.sh '$(BUILD)'

format:
	@scripts/need-packages.sh lint
	@scripts/lint.sh --format

clean:
	rm -rf '$(BUILD)' $(foreach kind,asan tsan fuzz strict clang deb,'$(BUILD)-$(kind)')
