"""The Python side of profiler control: `push ENDPOINT MESSAGES PATTERN` or `pull ENDPOINT COUNT`."""

import glob
import json
import sys
import time

import msgpack
import zmq

PATIENCE = 60


def push(endpoint: str, messages: str, pattern: str) -> None:
    """Sends a JSON list of messages, and waits until a file matches `pattern`."""
    socket = zmq.Context().socket(zmq.PUSH)
    socket.linger = 0
    socket.heartbeat_ivl = 5
    socket.heartbeat_timeout = PATIENCE * 1000
    socket.connect(endpoint)
    for message in json.loads(messages):
        socket.send(msgpack.packb(message))
    deadline = time.monotonic() + PATIENCE
    while not glob.glob(pattern):
        assert time.monotonic() < deadline, f"{pattern} never appeared"
        time.sleep(0.01)


def pull(endpoint: str, count: str) -> None:
    """Prints its endpoint, then each message as JSON, and ends when its input does."""
    socket = zmq.Context().socket(zmq.PULL)
    socket.rcvtimeo = PATIENCE * 1000
    socket.bind(endpoint)
    print(socket.last_endpoint.decode(), flush=True)
    for _ in range(int(count)):
        [frame] = socket.recv_multipart()
        message = msgpack.unpackb(frame)
        assert msgpack.packb(message) == frame, "Python would have written other bytes"
        print(json.dumps(message), flush=True)
    sys.stdin.read()


{"push": push, "pull": pull}[sys.argv[1]](*sys.argv[2:])
