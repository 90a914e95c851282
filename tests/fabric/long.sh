#!/usr/bin/env bash
# Open MPI on the provider: the HPC Challenge, the verbs transport, and hosts whose links break.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
REMOTE_SHELL=$(realpath "$(dirname "$0")/../hosts/remote_shell.sh")

count_lines() { grep -c "$1" "$2" || true; }

test_hpcc() {
	need hpcc
	use_default_transports
	# One value a line. The matrix has order 500, in blocks of 50, on 2 by 2 ranks; the rest
	# chooses among HPL's algorithms.
	printf '%s\n' - - HPL.out 8 1 500 1 50 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
		- 0 0 0 0 >hpccinf.txt
	run_job -np 4 hpcc
	grep -qx Success=1 hpccoutf.txt || fail "hpcc found wrong results"
	grep -qx MPIRandomAccess_Errors=0 hpccoutf.txt
	expect_equal "$(count_lines FAILED hpccoutf.txt)" 0
	expect_carried 10000 shm job.err
}

test_verbs_transport() {
	use_default_transports
	export ADVERB_DEVICE=adverb0 ADVERB_LINK=shm
	run_job -np 4 "$MPI_MESSAGES" messages threads
	expect_correct 4 messages threads
	expect_carried 400 verbs job.err
	run_job -np 4 "$MPI_CHECK" collectives one-sided
	expect_correct 4 collectives one-sided
	expect_carried 100 verbs job.err
}

make_four_hosts() {
	make_hosts 4
	use_default_transports
	mpirun=(ip netns exec host1 "${mpirun[@]}" --host "$(printf "$IPV4%d:2\n" 1 2 3 4 | paste -sd,)"
		--mca plm_rsh_agent "$PWD/remote_shell")
	# Like ssh, it passes no variable on.
	printf '#!/bin/sh\nexec env -i PATH="%s" TMPDIR="%s" "%s" "$@"\n' "$PATH" "$PWD" \
		"$REMOTE_SHELL" >remote_shell
	chmod +x remote_shell
}

test_four_hosts() {
	make_four_hosts
	run_job -np 3 "$MPI_CHECK" collectives one-sided : -np 5 "$MPI_CHECK" collectives one-sided
	expect_correct 8 collectives one-sided
}

# Each window takes the other way that Open MPI 4 has: the provider's RMA and atomics.
test_windows_over_rma() {
	make_four_hosts
	run_job -np 4 --map-by node --mca osc sm,rdma "$MPI_CHECK" one-sided
	expect_correct 4 one-sided
	(($(counted bytes_put job.err) > 0 && $(counted bytes_got job.err) > 0)) ||
		fail "the provider carried no put or no get"
}

has_lines() { (($(count_lines "$1" "$2") >= $3)); }

# Resets every connection that this host's ranks have accepted from others, and leaves mpirun's.
# New calls are dropped: to refuse one would be to say that the rank has died.
cut_ranks_off() {
	local ports
	ports=$(ss -N "host$1" -Hltnp | awk '/mpi_messages/ { sub(/.*:/, "", $4); print $4 }' | paste -sd,)
	ip netns exec "host$1" nft -f - <<-END
		table inet cut {
			chain arrivals {
				type filter hook input priority filter
				iifname wire tcp dport { $ports } tcp flags syn drop
				iifname wire tcp dport { $ports } reject with tcp reset
			}
		}
	END
}

test_links_break_in_mid_run() {
	need nft
	local host cycles warnings
	make_four_hosts
	start job "${mpirun[@]}" -np 8 "$MPI_MESSAGES" messages "until=$PWD/enough" >job.out
	for _ in 1 2 3; do
		cycles=$(count_lines ^cycle job.out)
		await has_lines ^cycle job.out $((cycles + 2))
		warnings=$(count_lines 'has broken' job.err)
		for host in 1 2 3 4; do cut_ranks_off $host; done
		await has_lines 'has broken' job.err $((warnings + 1))
		for host in 1 2 3 4; do ip netns exec "host$host" nft delete table inet cut; done
	done
	touch enough
	expect_status job 0
	expect_correct 8 messages "until=$PWD/enough"
	expect_carried 2000 "shm tcp" job.err
	(($(counted redials job.err) >= 3)) || fail "the links were not dialled again"
}

run_tests "$@"
