# A thin front to Meson. Each target installs the packages that it lacks.
BUILD ?= build
PREFIX ?= /usr/local
MESON_OPTIONS ?=
# For `make bench`: the rows to measure (all of them), and the pairs of runs for each.
ROWS ?=
REPETITIONS ?= 9

.PHONY: all configured with-tests demo test bench install lint format clean
.NOTPARALLEL:

all: configured
	@ninja -C '$(BUILD)'

configured:
	@scripts/need-packages.sh build
	@test -f '$(BUILD)/build.ninja' || scripts/configure.sh '$(BUILD)' -Dtests=disabled $(MESON_OPTIONS)

with-tests:
	@scripts/need-packages.sh build test
	@scripts/configure.sh '$(BUILD)' -Dtests=enabled $(MESON_OPTIONS)

demo: all
	@scripts/demo.sh '$(BUILD)/adverb'

test: with-tests
	@scripts/test.sh '$(BUILD)'

bench: with-tests
	@scripts/need-packages.sh bench
	@ninja -C '$(BUILD)'
	@python3 -B bench/compare.py --build '$(BUILD)' --repetitions '$(REPETITIONS)' $(ROWS)

install: configured
	@scripts/configure.sh '$(BUILD)' --prefix="$$(realpath -ms '$(PREFIX:~/%=$(HOME)/%)')"
	@DESTDIR="$(if $(DESTDIR),$$(realpath -ms '$(DESTDIR)'))" meson install -C '$(BUILD)'

lint: with-tests
	@scripts/need-packages.sh lint
	@scripts/lint.sh '$(BUILD)'

format:
	@scripts/need-packages.sh lint
	@scripts/lint.sh --format

clean:
	rm -rf '$(BUILD)' '$(BUILD)-asan' '$(BUILD)-tsan' '$(BUILD)-strict'
