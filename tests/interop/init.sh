#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154
# The guest's first process. It makes rxe0, then runs each line that comes on the serial port
# "orders" in the host's file system, which it sees read-only. The kernel's command line sets
# ipv4, ipv6 and mtu.
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose root /host
for folder in proc sys dev; do mount -o bind "/$folder" "/host/$folder"; done
# Not over /tmp, where the build may be.
mkdir -m 1777 /dev/scratch
cp /side.sh /dev/scratch

echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip link set lo up
ip link set eth0 mtu "$mtu" up
ip address add "$ipv4" dev eth0
ip address add "$ipv6" dev eth0
ulimit -l unlimited

until orders=$(ls /dev/vport*p1); do sleep 0.1; done
# shellcheck disable=SC2016
exec env -i TMPDIR=/dev/scratch PATH=/usr/sbin:/usr/bin:/sbin:/bin /bin/chroot /host /bin/bash -c '
	cd /dev/scratch && source side.sh && rdma link add rxe0 type rxe netdev eth0 || exit
	echo "status 0"
	while read -r order; do
		eval "$order" </dev/null
		echo "status $?"
	done' <>"$orders" >&0 2>&0
