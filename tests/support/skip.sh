# shellcheck shell=bash
# Ending a test that cannot run here, with the status that Meson takes for a skip.

skip() {
	echo "skipped: $*"
	exit 77
}

need() {
	command -v "$1" >/dev/null || skip "$1 is not installed"
}
