"""A peer without the token, on a lab host: a bounded number of false connections and datagrams."""

import random
import socket
import sys
from contextlib import suppress

chance = random.Random(0)
targets = [(host, int(port)) for host, port in (target.split(":") for target in sys.argv[1:])]
print("ready", flush=True)
input()

with socket.socket(type=socket.SOCK_DGRAM) as noise:
    for number in range(200):
        host, port = targets[0]
        noise.sendto(chance.randbytes(chance.randrange(1, 200)), (host, port + number % 2))

# Altered copies of real multicast frames, sent on the wire again as if from their true senders.
with (
    socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x0800)) as wire,
    socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as forger,
    suppress(TimeoutError),
):
    wire.settimeout(0.5)
    for _ in range(100):
        packet = bytearray(wire.recv(1500))
        if packet[16] == 239 and len(packet) == 1500:
            packet[24:28] = (1480).to_bytes(2) + bytes(2)  # UDP's length, and no checksum.
            packet[100] ^= 1
            forger.sendto(packet, (socket.inet_ntoa(packet[16:20]), 0))
print("forged", flush=True)

idle = [socket.create_connection(target, 5) for target in targets for _ in range(300)]
for target in targets:
    with socket.create_connection(target, 5) as rude:
        rude.sendall(chance.randbytes(500))
