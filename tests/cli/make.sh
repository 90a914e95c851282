#!/usr/bin/env bash
# The Makefile and its scripts.
source "$(dirname "$0")/harness.sh"

run_make() {
	env -u MAKEFLAGS make -C "$SOURCE" BUILD="$PWD/build" \
		MESON_OPTIONS="-Db_lto=false -Dbuildtype=plain" "$@" >make.err 2>&1
}

expect_working_installation() {
	env -u LD_LIBRARY_PATH "$1/bin/adverb" bench stream --iterations 10 --verify >report
	grep -q "every byte checked" report
	env -u LD_LIBRARY_PATH "$1/bin/adverb" run -- ibv_devices >devices
	grep -q adverb0 devices
	env -u LD_LIBRARY_PATH "$1/bin/adverb" mpirun --launcher fi_info -t FI_EP_RDM >providers
	grep -qx 'provider: adverb' providers
}

long_test_install() {
	run_make install PREFIX="$PWD/a prefix"
	run_make install PREFIX=/opt/adverb DESTDIR="$PWD/stage"
	run_make clean
	[[ ! -e build ]]
	expect_working_installation "$PWD/a prefix"
	expect_working_installation stage/opt/adverb

	read -ra flags < <(PKG_CONFIG_PATH=$PWD/stage/opt/adverb/lib/pkgconfig \
		pkg-config --cflags --libs adverb)
	cc -o client "$SOURCE/examples/client.c" "${flags[@]}"
	expect_refusal 1 "address|port" env -u LD_LIBRARY_PATH ./client 127.0.0.1

	grep -q 'ADVERB IPOIB' stage/opt/adverb/share/man/man1/adverb.1
	[[ -s stage/opt/adverb/share/man/man7/fi_adverb.7 ]]
	for name in $(nm -D --defined-only stage/opt/adverb/lib/libadverb{,-device}.so |
		sed -n 's/.* \(adv_.*\)@@ADVERB_0.*/\1/p'); do
		[[ -s stage/opt/adverb/share/man/man3/$name.3 ]] || fail "$name has no man page"
	done
}

has_pmix() { grep -q HAVE_PMIX build/compile_commands.json; }

long_test_an_optional_package_is_noticed_when_it_comes_and_goes() {
	local folders folder pmix
	pmix=$(pkg-config --variable pcfiledir pmix)/pmix.pc || skip "PMIx is not installed"
	IFS=: read -ra folders <<<"${PKG_CONFIG_PATH:-}:$(pkg-config --variable pc_path pkg-config)"
	mkdir packages
	for folder in "${folders[@]}"; do cp -n "$folder"/*.pc packages 2>/dev/null || true; done
	export PKG_CONFIG_LIBDIR=$PWD/packages PKG_CONFIG_PATH=
	rm packages/pmix.pc
	run_make configured
	! has_pmix || fail "PMIx is on before it is installed"
	cp "$pmix" packages
	run_make configured
	has_pmix
	rm packages/pmix.pc
	run_make configured
	! has_pmix || fail "PMIx stays on after its removal"
}

test_completion() {
	# shellcheck source=../../packaging/completion.sh
	source "$SOURCE/packaging/completion.sh"
	complete_last() {
		COMP_WORDS=(adverb "$@") COMP_CWORD=$#
		_adverb "$ADVERB"
		echo "${COMPREPLY[*]}"
	}
	expect_equal "$(complete_last st)" status
	expect_equal "$(complete_last run --f)" '--fabric --fault'
	expect_equal "$(complete_last ipoib --mode d)" datagram
}

# expect_bad_include FILE HEADER PATTERN
expect_bad_include() {
	mkdir -p "msg/${1%/*}"
	echo "#include $2" >"msg/$1"
	expect_refusal 1 "^$1:1: .*$3" "$SOURCE/scripts/check-includes.sh" msg
	rm "msg/$1"
}

test_includes_that_point_the_wrong_way_are_found() {
	expect_bad_include core/a.c '"msg/connect/conn.h"' "its layer"
	expect_bad_include core/a.c '"msg/transport/shm/shm.h"' "its layer"
	expect_bad_include connect/a.c '"msg/api/endpoint.h"' "its layer"
	expect_bad_include connect/a.c '"msg/transport/verbs/nic.h"' "its layer"
	expect_bad_include transport/tcp/a.c '"msg/core/peer.h"' "its layer"
	expect_bad_include transport/tcp/a.c '"msg/transport/shm/ring.h"' "its layer"
	expect_bad_include wire/a.c '"msg/base/loop.h"' "its layer"
	expect_bad_include wire/a.c '"../core/peer.h"' "its path"
	expect_bad_include api/a.c '<infiniband/verbs.h>' "may use verbs"
	expect_bad_include transport/verbs/verbs.h '"adverb/device.h"' "may use verbs"
	expect_bad_include api/a.c '"device/context.h"' "rest of src"
}

long_test_demo() {
	"$SOURCE/scripts/demo.sh" "$ADVERB" >output
	expect_equal "$(grep -c "The copy is identical" output)" 2
	expect_equal "$(grep -cE '( us|messages/s).* over shm: ' output)" 3
	grep -q 'messages/s.* over verbs on adverb0: ' output
}

# pretend NAME SCRIPT: a program on the pretended machine, which has nothing else but a shell.
pretend() {
	mkdir -p bin
	ln -sf "$(command -v bash)" "$(command -v env)" bin
	printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
	chmod +x "bin/$1"
}

need_lint=(env PATH=bin "$SOURCE/scripts/need-packages.sh" lint)

pretend_some_lint_tools() {
	local tool
	for tool in clang-format black flake8 mypy clang abidiff aarch64-linux-gnu-gcc; do
		pretend "$tool" true
	done
}

test_missing_packages_are_installed() {
	pretend_some_lint_tools
	pretend apt-get 'echo "apt-get $*" >>calls'
	pretend sudo 'echo sudo >>calls; exec "$@"'
	pretend id 'echo 0'
	expect_equal "$("${need_lint[@]}")" "Installing clang-tidy shellcheck"
	grep -q ' install .* clang-tidy shellcheck$' calls
	expect_equal "$(grep -c sudo calls || true)" 0

	pretend id 'echo 1000'
	"${need_lint[@]}" >/dev/null
	grep -q sudo calls

	rm calls
	pretend clang-tidy true
	pretend shellcheck true
	expect_equal "$("${need_lint[@]}")" ""
	[[ ! -e calls ]]
}

test_missing_packages_are_named_where_they_cannot_be_installed() {
	pretend_some_lint_tools
	pretend id 'echo 1000'
	expect_refusal 1 "clang-tidy shellcheck.*no apt-get" "${need_lint[@]}"
	pretend apt-get false
	expect_refusal 1 "clang-tidy shellcheck.*no sudo" "${need_lint[@]}"
}

run_tests "$@"
