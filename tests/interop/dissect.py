"""Usage: dissect.py FILE COMMAND...

Captures RoCEv2 on the interface "wire" into FILE while COMMAND runs, and checks each packet's ICRC
with scapy, which knows it for IPv4.
"""

import contextlib
import socket
import subprocess
import sys

from scapy.all import UDP, Ether, raw, wrpcap  # type: ignore[import]
from scapy.contrib.roce import BTH  # type: ignore[import]

ICRC_SIZE = 4
EVERY_PROTOCOL = 3
FRAME_MAX = 1 << 16


def capture(command: list[str]) -> list[bytes]:
    """The socket keeps the few frames, so all that the command has seen are there when it ends."""
    frames: list[bytes] = []
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        tap.bind(("wire", EVERY_PROTOCOL))
        subprocess.run(command, check=True)
        with contextlib.suppress(BlockingIOError):
            while True:
                frames.append(tap.recv(FRAME_MAX))
    return frames


def main() -> None:
    packets = [packet for packet in map(Ether, capture(sys.argv[2:])) if BTH in packet]
    if not packets:
        sys.exit("nothing was captured")
    wrpcap(sys.argv[1], packets)
    for packet in packets:
        again = Ether(raw(packet))
        again[BTH].icrc = None
        if raw(again)[-ICRC_SIZE:] != raw(packet[UDP])[-ICRC_SIZE:]:
            sys.exit(f"scapy computes another ICRC for {packet!r}")
    print(f"scapy agrees with the ICRC of {len(packets)} packets")


main()
