"""Keeping Lab Streaming Layer (LSL) on this machine. It needs the [rig] extra.

Left to itself, LSL looks for streams by multicast and broadcast, and serves anyone who connects.
"""

import functools
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from bmigym.core.checks import import_extra

_PORTS = range(16572, 16604)  # LSL's usual ones.
# Only one stream hears a query to the shared port. After `MulticastMinRTT`, LSL asks at each port.
_LOOPBACK_ONLY = f"""
[ports]
IPv6 = disable
BasePort = {_PORTS.start}
PortRange = {len(_PORTS)}
AllowRandomPorts = 0
[multicast]
ResolveScope = machine
MachineAddresses = {{127.0.0.1}}
ListenAddress = 127.0.0.1
Interfaces = {{127.0.0.1}}
[tuning]
MulticastMinRTT = 0.02
"""


@contextmanager
def local_only() -> Iterator[ModuleType]:
    """Yield `pylsl`, set up so that the streams opened within the block stay on this machine.

    They are looked for and announced at 127.0.0.1 alone. LSL has no setting for the address of its
    data ports, so on Linux these are then tied to the loopback device. Elsewhere a host that knows
    a port can still connect, unless a firewall stops it.

    LSL reads its settings once, so this must be the process's first use of it.

    Tying the ports needs Linux 5.7. A client with liblsl older than 1.18 may need
    `KnownPeers = {127.0.0.1}` in its `lsl_api.cfg`.
    """
    pylsl = _configured_pylsl()
    yield pylsl
    if sys.platform == "linux":
        _tie_ports_to_loopback()


@functools.cache
def _configured_pylsl() -> ModuleType:
    pylsl = import_extra("pylsl", "rig")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # LSL ignores settings that come too late. Its log file shows whether it took these.
        log = Path(folder, "lsl.log")
        pylsl.set_config_content(f"{_LOOPBACK_ONLY}[log]\nlevel = -2\nfile = {log}\n")
        pylsl.protocol_version()  # This reads them, and opens no socket.
        if not log.exists():
            raise OSError(
                "This process has already used LSL with settings of its own, so its streams cannot "
                "be kept on this machine. Use a new process, or allow the network."
            )
    return pylsl


def _tie_ports_to_loopback() -> None:
    option = socket.SOL_SOCKET, socket.SO_BINDTODEVICE
    for descriptor in Path("/proc/self/fd").glob("*"):
        if descriptor.is_socket():
            with socket.fromfd(int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM) as each:
                address = each.getsockname()
                open_to_all = address[:1] == ("0.0.0.0",) and address[1] in _PORTS
                if open_to_all and not each.getsockopt(*option, 16):
                    each.setsockopt(*option, b"lo")
