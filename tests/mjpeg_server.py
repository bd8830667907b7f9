"""An MJPEG camera over HTTP on loopback, which sends each part at its scheduled time."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2

MULTIPART = "multipart/x-mixed-replace; boundary=frame"


def encode_multipart(rgb):
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)


@contextmanager
def serve_stream(parts, fps, content_type=MULTIPART, tls_context=None, start=None):
    """Yield the port of a server that sends `parts` to its first client once `start` is set. Others get 503."""
    connection_slot = threading.Semaphore()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not connection_slot.acquire(blocking=False):
                return self.send_error(503)
            if start:
                start.wait()
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            started_s = time.monotonic()
            with suppress(OSError):
                for index, part in enumerate(parts):
                    time.sleep(max(0, started_s + index / fps - time.monotonic()))
                    self.wfile.write(part)
            return None

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
