"""The `shell` handler: runs a program, and leaves none of its processes behind."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any, TypedDict

from queuety.errors import BadArgument, PermanentError
from queuety.masking import Mask
from queuety.steps.options import Scalar, checked, mask_of, text, text_mapping, with_only
from queuety.steps.output import Output

GRACE_SECONDS = 1.0


class ShellResult(TypedDict):
    exit_code: int
    stdout: str
    stderr: str
    truncated: bool


class CommandFailed(Exception):
    """The program ended with a status other than 0."""


class CommandNotStarted(PermanentError):
    """The program or its folder is missing, or may not be used."""


@with_only
async def shell(
    argv: list[Scalar],
    cwd: str | None = None,
    env: dict[str, Scalar] | None = None,
    stdin: str | None = None,
    ctx: Any = None,
) -> ShellResult:
    """Run a program with these arguments. No shell reads them."""
    arguments = _arguments(argv)
    inherited, added = dict(os.environ), text_mapping("env", env)
    if ctx is not None:
        ctx._pass_on(inherited)
        ctx._pass_on(added)
    command = _Command(arguments, mask_of(ctx))
    await command.run(
        cwd=checked("cwd", cwd, str | None),
        env=inherited | added,
        stdin=checked("stdin", stdin, str | None) or "",
    )
    return command.result()


def _arguments(argv: object) -> list[str]:
    if isinstance(argv, str) or not argv:
        raise BadArgument(
            "`argv` must list a program and its arguments, such as [make, test]. "
            "For pipes or wildcards, write [sh, -c, 'SCRIPT']."
        )
    return [text(argument) for argument in checked("argv", argv, list[Scalar])]


class _Command(asyncio.SubprocessProtocol):
    def __init__(self, argv: list[str], mask: Mask) -> None:
        self._argv, self._mask = argv, mask
        self._stdout, self._stderr = Output("stdout", mask), Output("stderr", mask)
        self._exited = asyncio.Event()
        self._pipes_closed = asyncio.Event()
        self._exit_code: int | None = None

    async def run(self, cwd: str | None, env: dict[str, str], stdin: str) -> None:
        # Shielded, because a cancel that interrupts the start would end only the first process.
        starting = asyncio.create_task(self._start(cwd, env))
        try:
            _write_and_close(await asyncio.shield(starting), stdin)
            await self._exited.wait()
            await self._let_output_end()
        finally:
            await self._end_group(await starting)

    def result(self) -> ShellResult:
        stdout, stderr = self._stdout.text(), self._stderr.text()
        if code := self._exit_code:
            how = f"exited with status {code}" if code > 0 else f"was ended by signal {-code}"
            lines = self._mask.text(stderr or stdout).splitlines()
            last_lines = [line for line in lines[-10:] if len(line) < 500]
            raise CommandFailed("\n".join([f"{self._argv[0]} {how}", *last_lines]))
        truncated = self._stdout.truncated or self._stderr.truncated
        return ShellResult(exit_code=0, stdout=stdout, stderr=stderr, truncated=truncated)

    async def _start(self, cwd: str | None, env: dict[str, str]) -> asyncio.SubprocessTransport:
        try:
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *self._argv, cwd=cwd, env=env, start_new_session=True
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError) as error:
            raise CommandNotStarted(f"Can't start {self._argv[0]}: {error}") from None
        return process

    async def _let_output_end(self) -> None:
        """Waits only briefly for the pipes to close, as a background process may hold them."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._pipes_closed.wait()

    async def _end_group(self, process: asyncio.SubprocessTransport) -> None:
        try:
            _signal_group(process, signal.SIGTERM)
            await self._let_output_end()
        finally:
            _signal_group(process, signal.SIGKILL)
            await self._exited.wait()
            self._exit_code = process.get_returncode()
            process.close()
            self._stdout.close()
            self._stderr.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._stdout if fd == 1 else self._stderr).feed(data)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._pipes_closed.set()


def _write_and_close(process: asyncio.SubprocessTransport, stdin: str) -> None:
    pipe = process.get_pipe_transport(0)
    assert isinstance(pipe, asyncio.WriteTransport)
    pipe.write(stdin.encode())
    pipe.close()


def _signal_group(process: asyncio.SubprocessTransport, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        # MacOS raises PermissionError for a process group that has ended.
        os.killpg(process.get_pid(), number)
