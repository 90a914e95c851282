"""Usage: dissect.py FILE COMMAND...

Captures RoCEv2 on the interface "wire" into FILE while COMMAND runs, and checks each packet's ICRC
with scapy, which knows it for IPv4.
"""

import subprocess
import sys
import threading

from scapy.all import UDP, AsyncSniffer, Ether, raw, wrpcap  # type: ignore[import]
from scapy.contrib.roce import BTH  # type: ignore[import]

ICRC_SIZE = 4


def main() -> None:
    started = threading.Event()
    sniffer = AsyncSniffer(iface="wire", lfilter=lambda p: BTH in p, started_callback=started.set)
    sniffer.start()
    started.wait()
    subprocess.run(sys.argv[2:], check=True)
    packets = sniffer.stop()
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
