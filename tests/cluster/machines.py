"""Linux namespaces as machines on one network, which has no route out.

Each has its own processes, host name, address, home and /tmp. They share only the folder SHARED.
"""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

import pytest

USER, HOME, SHARED = "lab", "/run/home", "/run/shared"
ADDRESSES = {"head": "10.77.0.1", "worker": "10.77.0.2", "laptop": "10.77.0.3"}
PATIENCE_SECONDS = 600

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = ("ip", "make", "nsenter", "pgrep", "rsync", "ss", "ssh", "sshd", "tmux", "unshare")
_UNSHARE = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
_LIBRARIES = [path for path in sys.path if path.endswith("-packages")]
_ETC = {
    "hosts": "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in ADDRESSES.items()),
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "passwd": f"{USER}:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/usr/sbin/nologin\n",
}
_BOOT = f"""
set -e
name=$1 disk=$2 shared=$3; shift 3
echo "$name" >/proc/sys/kernel/hostname
ip link set lo up
for file in "$disk"/etc/*; do mount --bind "$file" "/etc/${{file##*/}}"; done
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir /run/sshd {HOME} {SHARED}
mount --bind "$disk/home" {HOME}
mount --bind "$shared" {SHARED}
# The machine's own /tmp must not hide Python or its libraries.
for folder; do
  if [[ $folder == /tmp/* ]]; then mkdir -p "$disk$folder"; mount --bind "$folder" "$disk$folder"; fi
done
mount --rbind "$disk/tmp" /tmp
$(command -v sshd) -f /dev/null -h {HOME}/.ssh/key -o StrictModes=no -o PasswordAuthentication=no
echo up
# This ends with pytest, however that ends, and takes the machine with it.
cat >/dev/null
"""


def require_machines(*programs):
    """Skip the test where the machines cannot be made, or would lack these programs."""
    if reason := _missing_requirement([*_PROGRAMS, *programs]):
        (pytest.fail if os.environ.get("CED_TEST_REQUIRE_TOOLS") else pytest.skip)(reason)


def _missing_requirement(programs):
    if absent := [program for program in programs if not shutil.which(program, path=_PATH)]:
        return f"needs {', '.join(absent)}"
    # Root of a user namespace that maps one user will not do, since sshd changes to another.
    if os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        return "needs root"
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "needs the right to make namespaces"
    return None


def make_key(folder):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    return folder / "key"


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.5)


class Machine:
    """`home` and `tmp` are its folders as seen from outside. They outlast a kill."""

    def __init__(self, name, folder, key, switch=None):
        """`switch` is the machine that holds the network's bridge, by default this one."""
        self.name, self.address, self._switch = name, ADDRESSES[name], switch
        self._disk, self._shared, self._power = folder / name, folder / "shared", None
        self.home, self.tmp = self._disk / "home", self._disk / "tmp"
        for made in (self._shared, self.tmp, self.home / ".ssh", self._disk / "etc"):
            made.mkdir(parents=True, exist_ok=True)
        for file, content in _ETC.items():
            (self._disk / "etc" / file).write_text(content)
        shutil.copy(key, self.home / ".ssh" / "key")
        shutil.copy(key.with_suffix(".pub"), self.home / ".ssh" / "authorized_keys")
        # As on many hosts: ~/.profile is never read, and ~/.bashrc only serves interactive shells.
        (self.home / ".bash_profile").touch()
        (self.home / ".bashrc").write_text("[[ $- == *i* ]] || return\n")

    def export(self, **variables):
        with (self.home / ".bashrc").open("a") as file:
            file.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())

    def install(self, checkout):
        """What `make setup` leaves in ~/CHECKOUT, but with the libraries of the running Python."""
        folder = self.home / checkout / ".venv"
        venv.create(folder, symlinks=True)
        (packages,) = folder.glob("lib/*/site-packages")
        libraries = map(os.path.realpath, _LIBRARIES)
        (packages / "borrowed.pth").write_text("\n".join([f"{HOME}/{checkout}", *libraries]))
        for name in ("ced", "ray", "wandb"):
            entry, script = entry_points(group="console_scripts")[name], folder / "bin" / name
            call = f"import sys, {entry.module}\nsys.exit({entry.module}.{entry.attr}())\n"
            script.write_text(f"#!{HOME}/{checkout}/.venv/bin/python\n{call}")
            script.chmod(0o755)
        (folder / "installed").touch()

    def boot(self):
        kept = map(os.path.realpath, [sys.base_prefix, *_LIBRARIES])
        command = [*_UNSHARE, "bash", "-c", _BOOT, "boot", self.name, self._disk, self._shared, *kept]
        self._power = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": _PATH}, text=True
        )
        assert self._power.stdout.readline() == "up\n", f"{self.name} did not boot"
        if self._switch:
            port = f"port{self._power.pid}"
            self._switch._ip(f"link add {port} type veth peer name eth0 netns {self._power.pid}")
            self._switch._ip(f"link set {port} master eth0 up")
        else:
            self._ip("link add eth0 type bridge")
        # A machine that comes back with another hardware address is unreachable for a while.
        self._ip(f"link set eth0 address 02:00:00:00:00:0{self.address[-1]} up")
        self._ip(f"address add {self.address}/24 dev eth0")

    def kill(self):
        """SIGKILL for every process of the machine."""
        if self._power:
            self._power.kill()
            self._power.communicate()
            self._power = None

    def start(self, command):
        """Begin a command in an interactive shell, as a user would type it."""
        pid = self._power.pid
        enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts"]
        enter.append(f"--pid=/proc/{pid}/ns/pid_for_children")
        log = self._disk / f"command-{time.time_ns()}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*enter, "bash", "-ic", f"cd; {command}"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"PATH": _PATH, "HOME": HOME, "USER": USER, "LANG": "C.UTF-8", "TERM": "xterm"},
                start_new_session=True,
            )
        return Command(process, log)

    def run(self, command, status=0):
        return self.start(command).finish(status)

    def has_process(self, name):
        return self.start(f"pgrep -x {name}").process.wait() == 0

    def on_its_network(self, function):
        """Call a function here, whose sockets belong to the machine's network."""

        def entered():
            with Path(f"/proc/{self._power.pid}/ns/net").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return function()

        with ThreadPoolExecutor(1) as thread:  # Only that thread changes its network.
            return thread.submit(entered).result()

    def _ip(self, arguments):
        command = ["nsenter", f"--target={self._power.pid}", "--net", "ip", *arguments.split()]
        subprocess.run(command, check=True, env={"PATH": _PATH})


class Command:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def output(self):
        return self._log.read_text(errors="replace")

    def finish(self, status=0):
        wait_until(lambda: self.process.poll() is not None, f"the command that writes {self._log} ends")
        assert self.process.returncode == status, self.output()
        return self.output()

    def run_until(self, condition, what):
        wait_until(lambda: condition() or self.process.poll() is not None, f"{what}: see {self._log}")
        assert condition(), self.output()
