"""A camera's server on loopback, which stalls and drops when it is told to."""

import base64
import re
import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from itertools import count

import av
from PIL import Image

from data_pipelines.media.photos import encode

Handle = Callable[[BufferedIOBase, BufferedIOBase], None]
Connections = Iterator[Iterable[Image.Image | float]]
"""Each connection gets the next of these lists of pictures, in which a number is a stall."""

PASSWORD = "s3cret"
MJPEG = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=next\r\n\r\n"


@contextmanager
def serving(handle: Handle, scheme: str = "http") -> Iterator[str]:
    """The address, with its password. `handle` takes a connection's two files."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError):
                handle(self.rfile, self.wfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{scheme}://me:{PASSWORD}@127.0.0.1:{server.server_address[1]}/cam?pwd={PASSWORD}"
        finally:
            server.shutdown()


def request(reader: BufferedIOBase) -> list[str]:
    lines = []
    while line := reader.readline().decode().strip():
        lines.append(line)
    return lines


def http(body: Callable[[], Iterable[bytes]]) -> Handle:
    """It asks for the password, and then sends what `body` yields."""

    def handle(reader: BufferedIOBase, writer: BufferedIOBase) -> None:
        if base64.b64encode(f"me:{PASSWORD}".encode()).decode() not in str(request(reader)):
            writer.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="cam"\r\n\r\n')
            return
        for piece in body():
            writer.write(piece)

    return handle


def mjpeg(connections: Connections, rate: int = 50) -> Handle:
    def body() -> Iterator[bytes]:
        yield MJPEG
        for each in next(connections, ()):
            if isinstance(each, int | float):
                time.sleep(each)
                continue
            jpeg = encode(each, "JPEG", quality=95)
            head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            yield head.encode() + jpeg + b"\r\n"
            time.sleep(1 / rate)

    return http(body)


def rtsp(connections: Connections, rate: int = 50) -> Handle:
    """H.264 over RTP (RFC 2326 and 6184)."""
    description = "v=0\r\ns=cam\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
    answers = {
        "DESCRIBE": f"Content-Length: {len(description)}\r\n\r\n{description}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    def handle(reader: BufferedIOBase, writer: BufferedIOBase) -> None:
        while lines := request(reader):
            method, number = lines[0].split()[0], next(x for x in lines if x.startswith("CSeq"))
            answer = answers.get(method, "\r\n")
            writer.write(f"RTSP/1.0 200 OK\r\n{number}\r\n{answer}".encode())
            if method == "PLAY":
                return play(writer)

    def play(writer: BufferedIOBase) -> None:
        codec, numbers = av.CodecContext.create("libx264", "w"), count()
        codec.options, codec.pix_fmt = {"tune": "zerolatency", "g": "5", "threads": "1"}, "yuv420p"
        for at, each in enumerate(next(connections, ())):
            if isinstance(each, int | float):
                time.sleep(each)
                continue
            if not at:
                codec.width, codec.height = each.size
            for packet in codec.encode(av.VideoFrame.from_image(each)):
                for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
                    header = 0x80, 96, next(numbers), at * 90_000 // rate, 1
                    writer.write(struct.pack(">cBHBBHII", b"$", 0, 12 + len(unit), *header) + unit)
            time.sleep(1 / rate)

    return handle
