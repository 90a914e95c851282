#!/usr/bin/env bash
# Usage: need-packages.sh build|wheel|test|interop|fuzz|deb|lint|bench...
# Installs the Debian packages that these jobs lack. It looks for what a package provides, so
# on a machine that has everything, by whatever means, it does and prints nothing.
set -euo pipefail

PATH+=:/usr/sbin:/sbin
missing=()

need() {
	local package=$1
	shift
	"$@" >/dev/null 2>&1 || [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
}
program() { need "$1" command -v "${2:-$1}"; }
library() { need "$1" pkg-config --exists "$2"; }
module() { need "python3-$1" /usr/bin/python3 -c "import ${2:-$1}"; }
python_headers() { need python3-dev /usr/bin/python3-config --includes; }

for job in "$@"; do
	case $job in
	build)
		program gcc cc
		need libc6-dev cc -E -include stdio.h -x c /dev/null
		program make
		program meson
		program ninja-build ninja
		program pkg-config
		library libibverbs-dev libibverbs
		library libisal-dev libisal
		library libjansson-dev jansson
		library libmnl-dev libmnl
		need valgrind cc -E -include valgrind/memcheck.h -x c /dev/null
		;;
	wheel)
		python_headers
		module mesonpy
		module pip
		module venv ensurepip
		program git
		;;
	test)
		python_headers
		module numpy
		module pytest
		module zmq
		program g++
		program clang clang++
		program cmake
		library libcmocka-dev cmocka
		library libseccomp-dev libseccomp
		library libpcap-dev libpcap
		library librdmacm-dev librdmacm
		program tshark
		program valgrind
		program infiniband-diags ibstatus
		program rdmacm-utils rping
		program ibverbs-utils ibv_rc_pingpong
		program perftest ib_send_lat
		program libfabric-bin fi_pingpong
		library libfabric-dev libfabric
		program ucx-utils ucx_perftest
		library libucx-dev ucx
		program openmpi-bin mpirun
		library libopenmpi-dev ompi-c
		program hpcc
		library libpmix-dev pmix
		program iproute2 ss
		program iputils-ping ping
		program socat
		program nftables nft
		need python3-pyverbs /usr/bin/python3 -c "import pyverbs"
		program jq
		program procps pgrep
		program bsdutils script
		need netbase test -e /etc/hosts # libfabric looks up "localhost"
		;;
	interop)
		program qemu-system-x86 qemu-system-x86_64
		need busybox-static sh -c 'test -x /bin/busybox && ! ldd /bin/busybox'
		program cpio
		program kmod depmod
		need python3-scapy /usr/bin/python3 -c "import scapy"
		;;
	fuzz)
		program clang
		# shellcheck disable=SC2016
		need libclang-rt-dev sh -c 'ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*'
		;;
	deb)
		program dpkg-dev dpkg-shlibdeps
		program jq
		library libfabric-dev libfabric
		library libpmix-dev pmix
		;;
	lint)
		program clang-format
		program clang-tidy
		program shellcheck
		program black
		program clang
		program abigail-tools abidiff
		program gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
		need libc6-dev-arm64-cross aarch64-linux-gnu-gcc -E -include stdio.h -x c /dev/null
		program mypy
		program flake8
		;;
	bench)
		program python3
		program gnuplot-nox gnuplot
		program iperf3
		program socat
		program perftest ib_send_lat
		[[ -n ${UCX_PERFTEST:-} ]] || program ucx-utils ucx_perftest
		;;
	*)
		echo "need-packages.sh: unknown job '$job'" >&2
		exit 2
		;;
	esac
done
((${#missing[@]} > 0)) || exit 0

give_up() {
	echo "Missing, by their Debian names: ${missing[*]}. $1" >&2
	exit 1
}

command -v apt-get >/dev/null || give_up "There is no apt-get here; install them and run this again."
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
if (($(id -u) != 0)); then
	command -v sudo >/dev/null || give_up "There is no sudo here; install them as root."
	apt=(sudo "${apt[@]}")
fi

echo "Installing ${missing[*]}"
# One unreachable source fails the update, yet the others may have all that is needed.
"${apt[@]}" update || true
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
	give_up "apt-get could not install them."
