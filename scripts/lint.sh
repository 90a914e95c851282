#!/usr/bin/env bash
# Usage: lint.sh BUILD     check all code; BUILD is configured with the tests
#        lint.sh --format  lay all code out
set -euo pipefail

sources() { find bench examples include packaging python scripts src tests -name "$1" | sort; }
mapfile -t c_files < <(sources '*.c')
mapfile -t headers < <(sources '*.h' && sources '*.cpp')
mapfile -t python_files < <(sources '*.py*' | grep -E '\.pyi?$')
mapfile -t typed_files < <(printf '%s\n' "${python_files[@]}" | grep -v ^tests/python/)
mapfile -t shell_files < <(sources '*.sh')
black=(black --quiet --line-length 100)

if [[ $1 == --format ]]; then
	clang-format -i "${c_files[@]}" "${headers[@]}"
	exec "${black[@]}" "${python_files[@]}"
fi

build=$1
failed=()

check() {
	echo "Checking $1"
	"${@:2}" || failed+=("$1")
}

# Without the tests, and without LTO, which would put some warnings off until linking.
build_strictly() {
	scripts/configure.sh "$build-strict" -Dtests=disabled -Db_lto=false -Dwerror=true &&
		ninja -C "$build-strict" --quiet
}

build_with_clang() {
	CC=clang scripts/configure.sh "$build-clang" -Dtests=disabled -Db_lto=false -Dwerror=true &&
		ninja -C "$build-clang" --quiet
}

# The libraries' headers serve any architecture, so compiling needs none of their arm64 builds.
compile_for_arm64() {
	find src -name '*.[cS]' -print0 | xargs -0 -n 1 -P "$(nproc)" aarch64-linux-gnu-gcc -c \
		-o /dev/null -std=gnu11 -Wall -Wextra -Wconversion -Werror -Iinclude -Isrc \
		-idirafter /usr/include -D_GNU_SOURCE -DADVERB_VERSION='""'
}

tidy() {
	ninja -C "$build" --quiet build.ninja >/dev/null &&
		printf '%s\0' "${c_files[@]}" |
		xargs -0 -n 1 -P "$(nproc)" \
			clang-tidy -p "$build" --quiet --extra-arg=-fno-caret-diagnostics
}

check clang-format clang-format --dry-run --Werror "${c_files[@]}" "${headers[@]}"
check black "${black[@]}" --check --diff "${python_files[@]}"
# The rules left out are about layout, which is black's job.
check flake8 flake8 --extend-ignore E203,E301,E302,E305,E501,E704 "${python_files[@]}"
check mypy mypy --strict --no-error-summary --cache-dir "$build/mypy" "${typed_files[@]}"
check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR .ci/run "${shell_files[@]}"
check includes scripts/check-includes.sh
check warnings build_strictly
check ABI scripts/abi.sh check "$build-strict"
check clang build_with_clang
check arm64 compile_for_arm64
check clang-tidy tidy

if ((${#failed[@]} > 0)); then
	echo "Failed: ${failed[*]}" >&2
	exit 1
fi
