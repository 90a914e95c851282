# shellcheck shell=bash
# Sourced by each test script, which defines functions named test_* and then calls run_tests.
# Each runs in a subshell, in an empty folder, and what it started is ended with it.
# shellcheck source=../support/skip.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.sh"
set -uo pipefail
export LC_ALL=C

PATIENCE_SECONDS=${PATIENCE_SECONDS:-60}
declare -A pid_of

fail() {
	echo "FAILED: $*" >&2
	tail -v -n 20 ./*.err >&2 2>/dev/null
	exit 1
}

# await COMMAND...: until it succeeds.
await() {
	local deadline=$((SECONDS + PATIENCE_SECONDS))
	until "$@"; do
		((SECONDS < deadline)) || fail "timed out waiting for: $*"
		sleep 0.01
	done
}

has_ended() {
	local stat
	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
	[[ ${stat##*) } == Z* ]]
}

# start NAME COMMAND...: in the background, with its standard error in NAME.err.
# Descriptor 3 stays with the test, so that closing it closes a pipe.
start() {
	local name=$1
	shift
	: >"$name.err"
	"$@" <&0 2>"$name.err" 3>&- &
	pid_of[$name]=$!
}

# start_listener NAME COMMAND...: also waits for it to name its port, and sets $address.
start_listener() {
	start "$@"
	await grep -q . "$1.err"
	address=$(sed -n 's/.*: listening on //p' "$1.err")
	[[ $address == *:[1-9]* ]] || fail "$1 named no port"
}

kill_hard() {
	kill -KILL "${pid_of[$1]}"
	wait "${pid_of[$1]}" 2>/dev/null || true
}

# expect_status NAME STATUS: waits for it to end.
expect_status() {
	local status=0
	await has_ended "${pid_of[$1]}"
	wait "${pid_of[$1]}" || status=$?
	((status == $2)) || fail "$1 ended with status $status, not $2"
}

complaints_of() { grep -v ': listening on ' "$1.err" || true; }

expect_success() {
	expect_status "$1" 0
	[[ -z $(complaints_of "$1") ]] || fail "$1 succeeded, but not silently"
}

# expect_one_line NAME PATTERN
expect_one_line() {
	(($(complaints_of "$1" | wc -l) == 1)) || fail "$1 did not write exactly one line"
	[[ $(complaints_of "$1") =~ $2 ]] || fail "$1 did not say '$2'"
}

# expect_failure NAME PATTERN
expect_failure() {
	expect_status "$1" 1
	expect_one_line "$1" "$2"
}

# expect_refusal STATUS PATTERN COMMAND...
expect_refusal() {
	start refused "${@:3}" >refused.out
	expect_status refused "$1"
	expect_one_line refused "$2"
	[[ ! -s refused.out ]] || fail "it was refused, yet printed something: ${*:3}"
}

# expect_equal ACTUAL EXPECTED
expect_equal() {
	[[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

end_background_jobs() {
	jobs -pr | xargs -r kill -KILL 2>/dev/null || true
	wait 2>/dev/null
}

# run_tests [NAME]...: those that are named, or else all test_*. With --long, all long_test_*;
# with --all, both kinds.
run_tests() {
	local names=("$@") name folder started status failures=0
	(($# > 0)) || mapfile -t names < <(compgen -A function test_)
	[[ ${1:-} != --long ]] || mapfile -t names < <(compgen -A function long_test_)
	[[ ${1:-} != --all ]] || mapfile -t names < <(compgen -A function | grep -E '^(long_)?test_')
	for name in "${names[@]}"; do
		started=$SECONDS
		folder=$(mktemp -d)
		export ADVERB_FABRIC=cli-$$-$RANDOM$RANDOM ADVERB_LINK=${ADVERB_LINK:-shm}
		(
			set -eE
			trap 'fail "line $LINENO: $BASH_COMMAND"' ERR
			trap end_background_jobs EXIT
			cd "$folder"
			"$name"
		) </dev/null
		# Testing the subshell itself would turn its -e off.
		status=$?
		rm -rf "$folder"
		if ((status == 0)); then
			echo "ok      $name ($((SECONDS - started)) s)"
		elif ((status == 77)); then
			echo "skipped $name"
		else
			echo "FAILED  $name"
			failures=$((failures + 1))
		fi
	done
	((${#names[@]} > 0 && failures == 0))
}
