#!/usr/bin/env bash
# Usage: fixed-layout.sh COMMAND...
# Older sanitizer runtimes cannot place their shadow memory under newer kernels' randomisation.
fixed=(setarch "$(uname -m)" --addr-no-randomize)
"${fixed[@]}" true 2>/dev/null || fixed=()
exec "${fixed[@]}" "$@"
