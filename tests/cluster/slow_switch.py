"""slow_switch.py MILLISECONDS HOST=OCTET...: passes frames between the hosts' links, each after that long.

`cluster delay` runs it in place of the bridge. Kernels built without netem have no delay of their own.
"""

import collections
import select
import socket
import sys
import time

EVERY_PROTOCOL = 3
SOL_PACKET = 263
# With this option a header precedes each frame, and keeps the checksums and segments that veth leaves undone.
PACKET_VNET_HDR = 15
HEADER_BYTES = 10
SO_RCVBUFFORCE = 33
LARGEST_FRAME = 1 << 17


def main() -> None:
    delay = float(sys.argv[1]) / 1000
    # The last byte of a host's MAC address is that of its IP address.
    links = {int(octet): f"to-{host}" for host, octet in (word.split("=") for word in sys.argv[2:])}
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
    wire.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    print("ready", flush=True)
    waiting: collections.deque[tuple[float, str, bytes]] = collections.deque()
    while True:
        timeout = max(0.0, waiting[0][0] - time.monotonic()) if waiting else None
        readable = select.select([wire, sys.stdin], [], [], timeout)[0]
        if sys.stdin in readable:
            return
        if readable:
            frame, (_, _, direction, *_) = wire.recvfrom(LARGEST_FRAME)
            link = links.get(frame[HEADER_BYTES + 5])
            if link and direction != socket.PACKET_OUTGOING:
                waiting.append((time.monotonic() + delay, link, frame))
        while waiting and waiting[0][0] <= time.monotonic():
            _, link, frame = waiting.popleft()
            wire.sendto(frame, (link, 0x0800))


if __name__ == "__main__":
    main()
