#!/usr/bin/env bash
# Usage: fetch-kernel.sh FOLDER
# Unpacks Debian's kernel into FOLDER, unless it is there, with the modules that the guest needs,
# numbered in load order. It is downloaded but not installed, which would change how this machine
# boots. INTEROP_KERNEL may name a linux-image package.
set -euo pipefail
PATH+=:/usr/sbin:/sbin

folder=$(realpath -m "$1")
[[ ! -e $folder/vmlinuz ]] || exit 0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# With lists of its own it needs no root, and never asks for a version that is gone.
mkdir -p lists/partial cache
apt=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
	-o APT::Sandbox::User=root -o Acquire::Retries=3)
apt-get "${apt[@]}" update || true
package=${INTEROP_KERNEL:-$(apt-cache "${apt[@]:1}" depends linux-image-amd64 |
	awk '/Depends: linux-image/ && !found++ { print $2 }' || true)}
if [[ -z $package ]]; then
	echo "apt knows no package linux-image-amd64" >&2
	exit 1
fi
echo "Downloading $package"
apt-get "${apt[@]}" download "$package"
dpkg -x ./*.deb root
[[ -e root/lib ]] || ln -s usr/lib root/lib
version=$(ls root/lib/modules)
depmod -b root "$version"

rm -rf "$folder"
mkdir -p "$folder/modules"
modprobe -C /dev/null -d root -S "$version" --show-depends -a virtio_pci virtio_net \
	virtio_console 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm |
	awk '$1 == "insmod" && !seen[$2]++ { print 100 + n++, $2 }' |
	while read -r place module; do cp "$module" "$folder/modules/$place-${module##*/}"; done
mv "root/boot/vmlinuz-$version" "$folder/vmlinuz"
