"""Proves the AES finalists on four targets, and the other built-ins' table code on the Pentium II."""

import argparse
import subprocess
import sys
import time

from pages import FIGURES, rewrite, table

from roundsmith.dsl.loader import builtin_names
from roundsmith.measure import cpu_name

FINALISTS = ("rc6", "rijndael", "twofish", "mars", "serpent")
UNDECIDED = ("aes-gcm", "chacha20-poly1305", "poly1305", "grain")
TARGETS = ("pentium2", "x86-64", "avx2", "avx512")


def seconds_to_prove(spec, target, *flags):
    start = time.perf_counter()
    command = [sys.executable, "-m", "roundsmith.cli", "prove", spec, "--target", target, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{spec} is not proved on {target}:\n{done.stdout}{done.stderr}")
    print(spec, target, f"{(seconds := time.perf_counter() - start):.0f} s", file=sys.stderr)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite docs/figures.md")
    arguments = parser.parse_args()
    rows = [
        [spec, *(f"{seconds_to_prove(spec, target, '-D', 'key_bits=128'):.0f}" for target in TARGETS)]
        for spec in FINALISTS
    ]
    rest = (spec for spec in builtin_names() if spec not in (*FINALISTS, *UNDECIDED))
    others = {spec: seconds_to_prove(spec, TARGETS[0], "--no-constant-time") for spec in rest}
    slowest = max(others, key=others.get)
    text = (
        f"{table(['', *TARGETS], rows)}\n\n"
        f"{len(others)} other built-in specs are proved on `{TARGETS[0]}` with `--no-constant-time`; "
        f"the slowest is `{slowest}`, at {others[slowest]:.0f}. Measured on {cpu_name()}."
    )
    print(text)
    if arguments.write:
        rewrite(FIGURES, "proofs", text)


if __name__ == "__main__":
    main()
