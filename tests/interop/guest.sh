# shellcheck shell=bash
# A QEMU guest with Debian's kernel and Soft-RoCE. It is host 2, on a tap of this isolated script,
# which is host 1. It is always emulated in software: good for behaviour, useless for timing.

readonly GUEST_PATIENCE_SECONDS=600
guest_files=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
guest_pid=

pack_initrd() {
	mkdir -p initrd/{bin,dev,host,proc,sys}
	cp -r "$1/modules" "$guest_files/side.sh" initrd
	cp /bin/busybox initrd/bin
	install "$guest_files/init.sh" initrd/init
	(cd initrd && find . | cpio --quiet -o -H newc) >initrd.cpio
}

# Prints the guest's output up to the end of an order, and returns that order's status.
hear_guest() {
	local line
	while IFS= read -r -t "$GUEST_PATIENCE_SECONDS" -u "$from_guest" line; do
		[[ $line != 'status '* ]] || return "${line#status }"
		echo "$line"
	done
	echo "The guest has stopped answering. Its console:" >&2
	tail -n 40 console >&2
	exit 1
}

# in_guest FUNCTION [ARGUMENT]...: calls a function of side.sh there.
in_guest() {
	echo "${*@Q}" >&"$to_guest"
	hear_guest
}

# boot_guest KERNEL_FOLDER MTU: keeps its files in the current folder.
boot_guest() {
	ip netns attach host1 $$
	ip link set lo up
	ip tuntap add wire mode tap || skip "no tap device can be made here"
	raise_wire 1 "$2"
	pack_initrd "$1"
	mkfifo orders answers
	setpriv --pdeathsig KILL qemu-system-x86_64 \
		-accel tcg -cpu max -m 768M -nodefaults -display none -no-reboot \
		-kernel "$1/vmlinuz" -initrd initrd.cpio -serial file:console \
		-append "console=ttyS0 loglevel=5 panic=-1 mitigations=off no_timer_check \
			cryptomgr.notests secretmem.enable=1 ipv4=${IPV4}2/24 ipv6=${IPV6}2/64 mtu=$2" \
		-nic tap,ifname=wire,script=no,downscript=no,model=virtio-net-pci \
		-virtfs local,path=/,mount_tag=root,security_model=none,multidevs=remap,readonly=on \
		-device virtio-serial -chardev stdio,id=orders,signal=off \
		-device virtserialport,chardev=orders,nr=1 <orders >answers &
	guest_pid=$!
	exec {to_guest}>orders {from_guest}<answers
	hear_guest
	await_carrier 1
}

halt_guest() {
	[[ -n $guest_pid ]] || return 0
	kill -KILL "$guest_pid" 2>/dev/null || true
	wait "$guest_pid" 2>/dev/null || true
}
