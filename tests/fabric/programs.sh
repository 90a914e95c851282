#!/usr/bin/env bash
# libfabric's own tools and Open MPI on the provider, on one host.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

test_is_offered_only_by_name() {
	need fi_info
	unset FI_LOG_LEVEL
	FI_PROVIDER_PATH=$PROVIDER_FOLDER fi_info >with
	expect_equal "$(<with)" "$(fi_info)"
	FI_PROVIDER_PATH=$PROVIDER_FOLDER fi_info -p adverb >named
	expect_equal "$(grep provider: named)" "provider: adverb"
}

is_listening() { has_ended "${pid_of[server]}" || [[ $(ss -Hltn "sport = $1") ]]; }

test_fi_pingpong() {
	need fi_pingpong
	use_default_transports
	local command=(env FI_PROVIDER_PATH="$PROVIDER_FOLDER" fi_pingpong -p adverb -e rdm -c -I 5)
	start server "${command[@]}" -B 7000 >server.out
	await is_listening 7000
	start client "${command[@]}" -P 7000 127.0.0.1 >client.out
	expect_status client 0
	expect_status server 0
	expect_carried 60 shm server.err client.err
}

test_messages_and_threads() {
	use_default_transports
	run_job -np 3 "$MPI_MESSAGES" messages threads
	expect_correct 3 messages threads
	expect_carried 300 shm job.err
}

test_collectives_and_windows() {
	use_default_transports
	run_job -np 3 "$MPI_CHECK" collectives one-sided
	expect_correct 3 collectives one-sided
	expect_carried 100 shm job.err
}

test_another_launcher_gets_its_arguments_as_they_are() {
	cat >launcher <<-'END'
		#!/bin/sh
		printf '%s|' "$@" "$FI_PROVIDER" "$FI_PROVIDER_PATH" "$MPIR_CVAR_NOLOCAL"
		exit 7
	END
	chmod +x launcher
	start job env FI_PROVIDER=tcp FI_PROVIDER_PATH=/else MPIR_CVAR_NOLOCAL=0 \
		"$ADVERB" mpirun --launcher ./launcher -n 2 'a b' --help : c >job.out
	expect_status job 7
	expect_equal "$(<job.out)" "-n|2|a b|--help|:|c|adverb|/else:$(realpath "$PROVIDER_FOLDER")|0|"
}

test_mpirun_refuses() {
	expect_refusal 2 'no program given' "$ADVERB" mpirun
	expect_refusal 2 'needs a value' "$ADVERB" mpirun --launcher
	expect_refusal 127 "cannot run 'absent'" "$ADVERB" mpirun --launcher=absent -n 2 true
}

run_tests "$@"
