#!/usr/bin/env bash
# Usage: isolated.sh COMMAND...
# Runs a test program of this folder where it can make hosts: see hosts.h.
set -euo pipefail
HOSTS_FUNCTIONS=$(realpath "$(dirname "$0")/../../hosts/common.sh")
export HOSTS_FUNCTIONS
# shellcheck source=../../hosts/common.sh
source "$HOSTS_FUNCTIONS"
isolate "$@"
need nft

exec "$@"
