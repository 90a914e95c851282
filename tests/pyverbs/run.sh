#!/usr/bin/env bash
# Runs rdma-core's own Python tests, as Debian ships them, on the device.
# shellcheck source=../stock/common.sh
source "$(dirname "$0")/../stock/common.sh"

readonly PACKAGE=python3-pyverbs SUITE=usr/share/doc/rdma-core/tests PYTHON=/usr/bin/python3

need ip
version=$(dpkg-query --show --showformat '${Version}' "$PACKAGE" 2>/dev/null) || true
"$PYTHON" -c 'import pyverbs' 2>/dev/null || skip "$PACKAGE is not installed"
[[ $version == 44.* ]] || skip "the lists of results are for Debian's $PACKAGE 44"

# Slim images keep dpkg from installing /usr/share/doc, but the package still holds it.
root=
if [[ ! -f /$SUITE/run_tests.py ]]; then
	root=$scratch/package
	(cd "$scratch" && apt-get -qq download "$PACKAGE=$version") ||
		skip "/$SUITE is missing, and $PACKAGE cannot be downloaded"
	dpkg-deb --extract "$scratch"/*.deb "$root"
fi
cp -r "$root/$SUITE" "$scratch/tests"
rm -f "$scratch"/tests/test_{mlx5,efa,cuda}* # for those vendors' hardware
gunzip "$scratch"/tests/*.gz

judge=("$ADVERB" run --require-traffic -- "$PYTHON" -B "$(dirname "$0")/judge.py" "$scratch")
network='ip link set lo up && ip link add near type veth peer name far &&
	ip address add 192.0.2.1/24 dev near && ip link set near up && ip link set far up'

if unshare --map-root-user --net sh -c "$network" 2>/dev/null; then
	unshare --map-root-user --net sh -c "$network"' && exec "$@"' sh "${judge[@]}"
else
	echo "There is no network namespace to be had, so the CM tests use loopback."
	"${judge[@]}" --interface lo
fi
