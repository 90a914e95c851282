#!/usr/bin/env bash
# Usage: lint.sh BUILD     check all code; BUILD is configured with the tests
#        lint.sh --format  lay all code out
set -euo pipefail

sources() { find bench examples include packaging scripts src tests -name "$1" | sort; }
mapfile -t c_files < <(sources '*.c')
mapfile -t headers < <(sources '*.h')
mapfile -t python_files < <(sources '*.py')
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

tidy() {
	ninja -C "$build" --quiet build.ninja >/dev/null &&
		printf '%s\0' "${c_files[@]}" |
		xargs -0 -n 1 -P "$(nproc)" \
			clang-tidy -p "$build" --quiet --extra-arg=-fno-caret-diagnostics
}

check clang-format clang-format --dry-run --Werror "${c_files[@]}" "${headers[@]}"
check black "${black[@]}" --check --diff "${python_files[@]}"
check mypy mypy --strict --no-error-summary --cache-dir "$build/mypy" "${python_files[@]}"
check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR .ci/run "${shell_files[@]}"
check warnings build_strictly
check clang-tidy tidy

if ((${#failed[@]} > 0)); then
	echo "Failed: ${failed[*]}" >&2
	exit 1
fi
