#!/usr/bin/env bash
# Usage: deb.sh BUILD
# Makes a Debian package in BUILD, which is configured for /usr.
set -euo pipefail

build=$(realpath "$1")
root=$build/debian/adverb
version=$(meson introspect --projectinfo "$build" | jq -r .version)
architecture=$(dpkg --print-architecture)
umask 022

rm -rf "$build/debian"
meson install -C "$build" --quiet --strip --destdir "$root"
mv "$root/usr/share/doc/adverb/"{LICENSE,copyright}
mkdir "$root/DEBIAN"
cd "$build"

echo 'Source: adverb' >debian/control
printf 'libadverb 0 adverb\nlibadverb-device 0 adverb\n' >"$root/DEBIAN/shlibs"
depends=$(dpkg-shlibdeps -O -xadverb "$root/usr/bin/adverb" "$root"/usr/lib/libadverb*.so 2>/dev/null)
echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
cat >"$root/DEBIAN/control" <<END
Package: adverb
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The adverb project}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#*=}
Suggests: ibverbs-utils, libfabric1, libibverbs-dev, libpmix2
Section: net
Priority: optional
Description: RDMA that runs anywhere
 A messaging library over shared memory, TCP or verbs, with a libfabric provider
 for MPI; a software RDMA device that needs no hardware, root or kernel module;
 and IP over InfiniBand.
END
dpkg-deb --root-owner-group --build "$root" "$build/adverb_${version}_$architecture.deb"
