"""Real processes that form a cluster on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATIENCE = 1800


@contextmanager
def started(count, *arguments):
    """Each runs Python with these arguments, and then the flags that give it its place."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--distributed", f"--coordinator={address}", f"--processes={count}"]
    with ExitStack() as stack:
        hosts = []
        for index in range(count):
            command = [sys.executable, *arguments, *flags, f"--process={index}"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            hosts.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes)))
            stack.callback(hosts[-1].kill)
        yield hosts


def wait_for(host, start):
    """Until it prints a line that starts so."""
    assert any(line.startswith(start) for line in host.stdout), host.stderr.read()


def ended(hosts):
    """The exit statuses, and what each wrote to standard error."""
    errors = [host.communicate(timeout=PATIENCE)[1] for host in hosts]
    print(*errors, sep="\n")
    return [host.returncode for host in hosts], errors
