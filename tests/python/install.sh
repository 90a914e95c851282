#!/usr/bin/env bash
# An ordinary user installs the package from a git URL and from a wheel. The guide's first example
# then runs, with the sources and the build gone.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

as_user() {
	local become=()
	((EUID != 0)) || become=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
	"${become[@]}" env -i PATH=/usr/bin:/bin HOME="$PWD" ADVERB_FABRIC="$ADVERB_FABRIC" \
		PIP_NO_INDEX=1 "$@"
}

pip() { as_user venv/bin/python -m pip "$@" >pip.err 2>&1 || fail "pip $*"; }

make_environment() { as_user "$PYTHON" -m venv --system-site-packages --without-pip venv; }

# The repository is made anew, so that it has the files as they are now, committed or not.
prepare() {
	mkdir source
	tar -C "$SOURCE" --anchored --exclude=./.git --exclude='./build*' -c . | tar -C source -x
	awk '/^```python/ { n++; next } n == 1 && /^```/ { exit } n == 1' source/docs/python.md >example.py
	grep -q asyncio.run example.py
	((EUID != 0)) || chown -R nobody .
	as_user git -C source init -q
	as_user git -C source add .
	as_user git -C source -c user.name=test -c user.email=test@localhost commit -qm test
	make_environment
}

expect_working_package() {
	as_user venv/bin/python example.py
	as_user venv/bin/python - >loaded <<-'END'
		import adverb, importlib.metadata, pathlib
		print(adverb.__version__, importlib.metadata.version("adverb"))
		print(pathlib.Path("/proc/self/maps").read_text())
	END
	expect_equal "$(head -1 loaded)" "$VERSION $VERSION"
	expect_equal "$(grep -o '/.*libadverb.*' loaded | xargs -n 1 dirname | sort -u)" \
		"$(realpath venv/lib/*/site-packages/adverb)"
	ls venv/lib/*/site-packages/adverb/{py.typed,_core.pyi} >/dev/null
}

# pip keeps the wheel that it builds from a named commit, so one build serves both ways.
test_git_url_and_wheel() {
	prepare
	pip install --no-build-isolation "git+file://$PWD/source@$(as_user git -C source rev-parse HEAD)"
	find .cache -name '*.whl' -exec cp {} . \;
	rm -rf source .cache
	expect_working_package

	rm -r venv
	make_environment
	pip install adverb-"$VERSION"-cp3*-abi3-linux_*.whl
	rm ./*.whl
	expect_working_package
}

run_tests "$@"
