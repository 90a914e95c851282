#!/usr/bin/env bash
# A wrong spec, option or variable is refused before the program starts.
source "$(dirname "$0")/../cli/harness.sh"

# refuses PATTERN OPTION...
refuses() {
	expect_refusal 2 "$1" "$ADVERB" run "${@:2}" -- echo started
}

test_specs() {
	refuses "'lose'.*loss, duplicate" --fault lose=2%
	refuses "loss.*'200%'" --fault loss=200%
	refuses "loss.*'2'" --fault loss=2
	refuses "delay.*'5 parsecs'.*ms" --fault 'delay=5 parsecs'
	refuses "call.*'ibv_reg_mem'.*ibv_reg_mr" --fault call=ibv_reg_mem
	refuses "errno.*'ENOPE'.*ENOMEM" --fault call=any,errno=ENOPE
	refuses "completion.*'SUCCESS'.*RETRY_EXC_ERR" --fault completion=SUCCESS
	refuses "event.*'flood'.*port-down" --fault event=flood
	refuses "'errno' does not go with 'loss'" --fault loss=1%,errno=EIO
	refuses "'nth' is given twice" --fault call=any,nth=1,nth=2
	refuses "nth.*'0'" --fault call=any,nth=0
	refuses "needs one of loss" --fault nth=3
	refuses "'adverb2' is not one of adverb0 to adverb1" --fault event=unplug,device=adverb2 --devices 2
	refuses "empty" --fault ' '
}

test_options() {
	refuses "--log.*'loud'.*off, error" --log loud
	refuses "--devices.*'17'.*16" --devices 17
	refuses "--seed.*'-1'" --seed -1
}

test_variables() {
	for setting in ADVERB_FAULT=lose=1% ADVERB_CHECK=perhaps ADVERB_DEVICES=0 ADVERB_SEED=x \
		ADVERB_LOG=loud ADVERB_FAULTS=loss=1%; do
		expect_refusal 125 "${setting%%=*}" env "$setting" "$ADVERB" run -- echo started
	done
}

test_case_and_spaces_do_not_matter() {
	"$ADVERB" run --log ' OFF ' --seed 1 --fault ' LOSS = 2 % , Delay=1MS ,' \
		--fault 'Completion=ibv_wc_retry_exc_err , NTH = 5' -- true
}

test_capture_files_that_cannot_be_written() {
	expect_refusal 125 "cannot write the capture file 'no/such.pcap': No such" \
		"$ADVERB" run --pcap no/such.pcap -- echo started
	expect_refusal 125 "no regular file" "$ADVERB" run --pcap /dev/full -- echo started
}

test_the_fault_command() {
	expect_refusal 2 "a process and a fault" "$ADVERB" fault 1
	expect_refusal 2 "the process.*'me'" "$ADVERB" fault me loss=1%
	expect_refusal 2 "'lose'" "$ADVERB" fault 1 lose=1%
	start idle sleep 60
	expect_refusal 1 "does not have the device open" "$ADVERB" fault "${pid_of[idle]}" loss=1%
	kill_hard idle
	expect_refusal 1 "there is no process" "$ADVERB" fault "${pid_of[idle]}" loss=1%
}

run_tests "$@"
