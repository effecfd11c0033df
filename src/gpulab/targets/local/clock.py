"""A lab's clock, which can be moved forward.

Go reads the time from the vDSO, a page of kernel code that is mapped into each process. A parent
may write its child's memory, and such a write changes only that child's copy of the page. So the
supervisor replaces `clock_gettime` there with one that adds an offset. No program's file changes,
and no process is touched until the clock first moves.
"""

import ctypes
import os
import platform
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.support.paths import write_private
from gpulab.support.processes import spawn
from gpulab.targets.local.lifecycle import LabFiles, lab_processes, read_json, write_json
from gpulab.targets.target import LabClock

Process = subprocess.Popen[bytes]

SOCKET = "clock.sock"
#: The API server's certificate for calls to itself lasts three years, and it does not renew it.
MAX_DAYS_AHEAD = 1000

_NANOSECONDS, _DAY = 10**9, 86400
#: A jump makes each Kubernetes client ping its server. The next jump could time that ping out, and
#: so end every watch.
_NO_PINGS = {"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "0"}
_QUIET_LOOKS = 3
_PTRACE_CONT, _PTRACE_DETACH = 7, 17
_JMP = struct.Struct("<Bi")
#: In nanoseconds, for CLOCK_REALTIME and CLOCK_MONOTONIC. The code comes right after them.
_OFFSETS = struct.Struct("<qq")
_CLOCK_GETTIME = bytes.fromhex(
    "b8e4000000 0f05"  # mov eax, 228; syscall: the real clock_gettime(edi, rsi)
    "83ff01 7724"  # cmp edi, 1; ja to the ret: other clocks stay as they are
    "89ff 488d0ddbffffff 488b04f9"  # mov edi, edi; lea rcx, [offsets]; mov rax, [rcx + 8*rdi]
    "48034608"  # add rax, [rsi + 8]: the nanoseconds
    "31d2 b900ca9a3b 48f7f1"  # xor edx, edx; mov ecx, 10**9; div rcx
    "480106 48895608"  # add [rsi], rax; mov [rsi + 8], rdx
    "31c0 c3"  # xor eax, eax; ret
)
#: How much of the vDSO's unused end those two take.
_ROOM = 80


class LocalClock(LabClock):
    """The clock as a command sees it. Only the supervisor, their parent, may write to processes."""

    def __init__(self, files: LabFiles) -> None:
        self._files = files

    def now(self) -> float:
        return time.time() + _offset(self._files) / _NANOSECONDS

    def jump(self, seconds: float) -> None:
        if not seconds >= 0:
            raise InputError(f"a lab's clock cannot go back, so it cannot jump {seconds} s")
        self.check_room(seconds)
        self._ask(round(seconds * _NANOSECONDS))

    def await_quiet(self) -> bool:
        # Work passes from process to process, so one look may miss it.
        processes, looks = lab_processes(self._files.folder), 0
        deadline = time.monotonic() + timeouts.RECHECK
        while looks < _QUIET_LOOKS and time.monotonic() < deadline:
            looks = 0 if any(_is_busy(process.pid) for process in processes) else looks + 1
            time.sleep(0.001 if looks else 0.01)
        return looks == _QUIET_LOOKS

    def check_room(self, seconds: float) -> None:
        if (ahead := _offset(self._files) / _NANOSECONDS) + seconds > MAX_DAYS_AHEAD * _DAY:
            raise InputError(
                f"a lab's clock can be at most {MAX_DAYS_AHEAD} days ahead, and this one is "
                f"{ahead / _DAY:.0f} ahead already; after `gpulab down`, a new lab starts at today"
            )

    def _ask(self, nanoseconds: int) -> None:
        try:
            with ExitStack() as stack, socket.socket(socket.AF_UNIX) as connection:
                # The folder's own path may be too long for a socket's.
                stack.callback(os.close, folder := os.open(self._files.folder, os.O_PATH))
                connection.settimeout(timeouts.REQUEST)
                connection.connect(f"/proc/self/fd/{folder}/{SOCKET}")
                connection.sendall(b"%d\n" % nanoseconds)
                answer = connection.makefile().read()
        except OSError as error:
            answer = str(error)
        if answer != "ok":
            raise LabError(f"the lab's clock did not move: {answer or 'its supervisor stopped'}")


def _is_busy(pid: int) -> bool:
    """Whether a thread of the process runs, or waits for a processor or the disk."""
    try:
        stats = (task / "stat" for task in Path(f"/proc/{pid}/task").iterdir())
        return any(stat.read_bytes().rpartition(b") ")[2][:1] in b"RD" for stat in stats)
    except OSError:  # it has ended
        return False


def _offset(files: LabFiles) -> int:
    return int(read_json(files.clock).get("nanoseconds_ahead", 0))


class ChildClocks:
    """The supervisor's side: it starts each process on the lab's time, and moves them together."""

    def __init__(self, files: LabFiles) -> None:
        self._files, self._offset = files, _offset(files)
        #: For each process, whether its monotonic clock, and so its timers, move too.
        self._children: dict[Process, bool] = {}
        #: To be held while a child is started or reaped: a reaped child's ID may be reused.
        self.lock = threading.Lock()

    def spawn(
        self, command: Sequence[str], *, timers: bool = True, execs: int = 1, **options: Any
    ) -> Process:
        """Start a process. `execs` is 2 if `command` is a wrapper that becomes the program."""
        options["env"] = options.get("env", {}) | _NO_PINGS
        if self._offset:
            process = _spawn_ahead(command, self._offsets(timers), execs, **options)
        else:
            process = spawn(command, **options)
        self._children = {p: moves for p, moves in self._children.items() if p.returncode is None}
        self._children[process] = timers
        return process

    def serve(self) -> None:
        """Take jumps on a socket in the current folder."""

        class Handler(socketserver.StreamRequestHandler):
            def handle(request) -> None:
                try:
                    self._jump(int(request.rfile.readline()))
                    request.wfile.write(b"ok")
                except (OSError, ValueError) as error:
                    request.wfile.write(str(error).encode())

        Path(SOCKET).unlink(missing_ok=True)
        server = socketserver.UnixStreamServer(SOCKET, Handler)
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()

    def _jump(self, nanoseconds: int) -> None:
        if nanoseconds < 0:
            raise ValueError("it cannot go back")
        with self.lock, _stopped(self._children) as children:
            for child in children:  # first, so that a refusal leaves all on the same time
                _set_offsets(child, self._offsets(self._children[child]))
            if not self._offset:
                _block_http_caches(self._files.folder)
            ahead = self._offset + nanoseconds
            write_json(self._files.clock, {"version": 1, "nanoseconds_ahead": ahead})
            self._offset = ahead
            for child in children:
                _set_offsets(child, self._offsets(self._children[child]))

    def _offsets(self, timers: bool) -> bytes:
        return _OFFSETS.pack(self._offset, self._offset if timers else 0)


def _block_http_caches(folder: Path) -> None:
    """Helm and kubectl would keep an answer until its date, now ahead, and so miss each new CRD."""
    for client in ("kube-cache", "kubectl-cache"):
        shutil.rmtree(folder / client / "http", ignore_errors=True)
        write_private(folder / client / "http", "")


@cache
def refusal() -> str | None:
    """Why this machine cannot move a lab's clock, if it cannot. It tries, on a child process."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return f"that needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}"
    script = "import time; print(time.time(), flush=True); input(); print(time.time())"
    command, pipe = [sys.executable, "-I", "-S", "-c", script], subprocess.PIPE
    one, two = (_OFFSETS.pack(days * _DAY * _NANOSECONDS, 0) for days in (1, 2))
    try:
        with _spawn_ahead(command, one, 1, stdin=pipe, stdout=pipe, stderr=pipe) as child:
            first = child.stdout.readline() if child.stdout else b""
            with _stopped([child]):
                _set_offsets(child, two)
            second = child.communicate(b"\n", timeouts.REQUEST)[0]
        days = [round((float(said) - time.time()) / _DAY) for said in (first, second)]
    except (OSError, ValueError, LabError) as error:
        return f"a process may not trace and write to its own child here ({error})"
    return None if days == [1, 2] else "programs here do not read the time from the vDSO"


def _spawn_ahead(command: Sequence[str], offsets: bytes, execs: int, **options: Any) -> Process:
    """A traced process stops after each exec, before the new program's first instruction."""
    process, ptrace = spawn(command, traced=True, **options), ctypes.CDLL(None).ptrace
    try:
        while execs and (stop := _await_stop(process)):
            execs -= stop == signal.SIGTRAP
            if not execs:
                _set_offsets(process, offsets)
            passed_on = ctypes.c_long(0 if stop == signal.SIGTRAP else stop)
            ptrace(_PTRACE_CONT if execs else _PTRACE_DETACH, process.pid, None, passed_on)
    except OSError as error:
        process.kill()
        process.communicate()
        raise LabError(f"cannot set the clock of {command[0]}: {error}") from None
    return process


def _await_stop(process: Process, options: int = 0) -> int | None:
    """The signal that stopped all of a child's threads, or None if it has ended. Reaps nothing."""
    found = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | options)
    return found.si_status if found and found.si_code in (os.CLD_STOPPED, os.CLD_TRAPPED) else None


@contextmanager
def _stopped(processes: Iterable[Process]) -> Iterator[list[Process]]:
    """Stop the children that live. Continuing them makes Go's runtime look at its timers again."""
    living = [process for process in processes if process.returncode is None]
    # One that somebody else has stopped stays so.
    running = [process for process in living if not _await_stop(process, os.WNOHANG)]
    try:
        for process in running:
            os.kill(process.pid, signal.SIGSTOP)
        yield list(filter(_await_stop, living))
    finally:
        for process in running:
            os.kill(process.pid, signal.SIGCONT)


def _set_offsets(process: Process, offsets: bytes) -> None:
    """Write a stopped child's offsets and, the first time, the code that adds them."""
    function, unused = (_vdso(process.pid).start + place for place in _places())
    jump = _JMP.pack(0xE9, unused + _OFFSETS.size - function - _JMP.size)
    with Path(f"/proc/{process.pid}/mem").open("r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), offsets + _CLOCK_GETTIME, unused)
        if os.pread(memory.fileno(), len(jump), function) != jump:
            # A thread that stopped within the bytes to replace would go on in mid-instruction.
            while any(0 < at - function < len(jump) for at in _program_counters(process)):
                os.kill(process.pid, signal.SIGCONT)
                os.kill(process.pid, signal.SIGSTOP)
                _await_stop(process)
            os.pwrite(memory.fileno(), jump, function)


def _program_counters(process: Process) -> list[int]:
    threads = Path(f"/proc/{process.pid}/task").glob("*/syscall")
    return [int(word, 16) for file in threads for word in file.read_text().split()[2:][-1:]]


def _vdso(pid: int) -> range:
    for line in reversed(Path(f"/proc/{pid}/maps").read_bytes().splitlines()):
        if line.endswith(b" [vdso]"):
            return range(*(int(end, 16) for end in line.split()[0].split(b"-")))
    raise OSError("this kernel has no vDSO")


@cache
def _places() -> tuple[int, int]:
    """Where in the vDSO, which is the same in all processes, `clock_gettime` and the room are."""
    own = _vdso(os.getpid())
    function = ctypes.CDLL("linux-vdso.so.1")["__vdso_clock_gettime"]
    if any(ctypes.string_at(own.stop - _ROOM, _ROOM)):
        raise OSError("this kernel's vDSO has no room")
    return (ctypes.cast(function, ctypes.c_void_p).value or 0) - own.start, len(own) - _ROOM
