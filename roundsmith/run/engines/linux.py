"""Linux's numbers and structures on i386 and x86-64, which need not be the host's."""

from dataclasses import dataclass

SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGPROF = 4, 5, 7, 8, 11, 27
SA_SIGINFO, SA_RESTORER, SA_ONSTACK = 4, 0x0400_0000, 0x0800_0000
ITIMER_PROF = 2
PAGE_FAULT_CODES = (1, 2)
"""The `si_code` of an address that is not mapped, and of one that is protected."""
SIGINFO_BYTES, CONTEXT_BYTES = 32, 208


@dataclass(frozen=True)
class Linux:
    argument_registers: tuple[str, ...]
    calls: dict[str, int]
    fault_address: int
    """An offset in `siginfo_t`; the rest are offsets in `ucontext_t`."""
    stack_pointer: int
    instruction_pointer: int
    flags: int
    error_code: int


_CALLS = {
    "exit": (1, 60), "write": (4, 1), "setitimer": (104, 38), "mprotect": (125, 10),
    "rt_sigreturn": (173, 15), "rt_sigaction": (174, 13), "sigaltstack": (186, 131),
}  # fmt: skip
LINUX = {
    32: Linux(("bx", "cx", "dx", "si"), {name: n for name, (n, _) in _CALLS.items()}, 12, 48, 76, 84, 72),
    64: Linux(
        ("di", "si", "dx", "r10"), {name: n for name, (_, n) in _CALLS.items()}, 16, 160, 168, 176, 192
    ),
}
