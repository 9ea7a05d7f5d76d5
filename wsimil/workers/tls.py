"""Keeping one broken TLS connection from taking all of dask's others with it.

Python leaves a system error in OpenSSL's queue, where the thread's later reads take it for their own:
https://github.com/python/cpython/issues/148594. A scheduler would lose every worker when a command disconnects.
"""

import ssl
from contextlib import suppress
from typing import Any

from tornado.iostream import IOStream, SSLIOStream


def isolate_tls_errors() -> None:
    SSLIOStream.close = _close_and_forget  # type: ignore[assignment]


def _close_and_forget(self: SSLIOStream, exc_info: Any = False) -> None:
    IOStream.close(self, exc_info)
    with suppress(ssl.SSLError):  # Python has no call that empties the queue, but this failure does
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none of them")
