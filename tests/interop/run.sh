#!/usr/bin/env bash
# Usage: run.sh KERNEL_FOLDER
# Tries our RoCEv2 on other people's code. A part that cannot run here says why, and is skipped.
set -euo pipefail
here=$(dirname "$0")

run() { "$@" || (($? == 77)); }

run "$here/dissectors.sh"
[[ $(uname -m) != x86_64 ]] || "$here/fetch-kernel.sh" "$1"
run "$here/soft-roce.sh" "$1"
