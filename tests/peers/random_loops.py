"""Times loops of random instructions here and in the model. A machine file is fitted to these alone.

python tests/peers/random_loops.py [--target native] [--set NAME=N]...
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean, median

from pages import table

from roundsmith.compiler.machines import load_machine
from roundsmith.compiler.simulator.binary import read_binary
from roundsmith.compiler.simulator.simulation import simulate
from roundsmith.compiler.simulator.tracer import Tracer

WORDS = ("eax", "ebx", "ecx", "edx", "ebp", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d")
ARITHMETIC = [
    "add {a}, {b}",
    "xor {a}, {b}",
    "and {a}, {b}",
    "rol {a}, 5",
    "rorx {a}, {b}, 9",
    "mov {a}, {b}",
]
SPILLS = ["mov [rsp + {slot}], {a}", "mov {a}, [rsp + {slot}]", "xor {a}, [rsp + {slot}]"]
LOOKUPS = ["movzx esi, {byte}\nxor {a}, [rdi + 4*rsi + 1024]", "shr {a}, 8", "add {a}, [rdi + {slot}]"]
VECTORS = ["vpaddd {x}, {x}, {y}", "vpxor {x}, {z}, {y}", "vpor {x}, {x}, {y}", "vpslld {x}, {y}, 7"]
FOLDED = [
    "vpshufb {x}, {x}, [rdi + 4*{slot}]",
    "vpxor {x}, {x}, [rdi + 4*{slot}]",
    "vpbroadcastd {x}, [rdi + {slot}]",
]
VECTOR_SPILLS = ["vmovdqu [rdi + 4*{slot} + 512], {x}", "vpaddd {x}, {y}, [rdi + 4*{slot} + 512]"]
MIXES = {
    "words": ARITHMETIC,
    "words, spills": 2 * ARITHMETIC + SPILLS,
    "words, products": 3 * ARITHMETIC + ["imul {a}, {b}"],
    "look-ups": ARITHMETIC + 2 * LOOKUPS,
    "vectors": VECTORS,
    "vectors, loads": 2 * VECTORS + FOLDED,
    "vectors, spills": 3 * VECTORS + VECTOR_SPILLS,
    "both": ARITHMETIC + VECTORS,
}
SHAPES = [(length, chains) for length in (60, 600) for chains in (1, 2, 3, 5)]
TRIPS = 6, 10
CLOCK = """#include <stdio.h>
#include <x86intrin.h>
extern void (*const loops[])(void *, long);
static char memory[4096] __attribute__((aligned(4096)));
int main(void) {
    static double least[%d];
    for (int turn = 0; turn < 300; turn++)
        for (int n = 0; n < sizeof least / sizeof *least; n++) {
            loops[n](memory, 20);
            unsigned long long start = __rdtsc();
            loops[n](memory, 400);
            double ticks = (__rdtsc() - start) / 400.0;
            if (!turn || ticks < least[n]) least[n] = ticks;
        }
    for (int n = 0; n < sizeof least / sizeof *least; n++) printf("%%f\\n", least[n]);
}
"""


def body(forms, length, chains, rng):
    """Each stretch of a few instructions keeps to the registers of one chain."""
    for number in range(length):
        chain = number // 6 % chains
        a, b = rng.choices(WORDS[chain::chains], k=2)
        b = b if a != b else rng.choice([word for word in WORDS[chain::chains] if word != a])
        x, y, z = (f"ymm{n}" for n in rng.sample(range(chain, 16, chains), 3))
        byte = b[:-1] + "b" if b[0] == "r" else "bpl" if b == "ebp" else b[1] + "l"
        yield rng.choice(forms).format(
            a=a, b=b, byte=byte, x=x, y=y, z=z, slot=8 * rng.randrange(chain, 16, chains)
        )


def program(bodies):
    saved, lines = ("rbx", "rbp", "r12", "r13", "r14"), ["default rel", "global loops, _start", "_start:"]
    for n, each in enumerate(bodies):
        for trips in TRIPS:
            lines += [f"loop{n}_{trips}: lea rdi, [memory]", f"mov esi, {trips}", f"jmp loop{n}"]
        lines += [
            f"loop{n}:",
            *(f"push {r}" for r in saved),
            "sub rsp, 128",
            "mov r14, rsi",
            "align 64",
            ".again:",
        ]
        lines += [
            *each,
            "dec r14",
            "jnz .again",
            "vzeroupper",
            "add rsp, 128",
            *(f"pop {r}" for r in saved[::-1]),
            "ret",
        ]
    pointers = ", ".join(f"loop{n}" for n in range(len(bodies)))
    return "\n".join([*lines, "section .data align=64", "memory: times 4096 db 0", f"loops: dq {pointers}"])


def cases():
    """For each loop its mix, its measured cycles a trip, and two traces."""
    rng, ruler = random.Random(0), ["add eax, ebx"] * 600
    mixes = [name for name in MIXES for _ in SHAPES]
    bodies = [list(body(MIXES[name], *shape, rng)) for name in MIXES for shape in SHAPES]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loops.asm").write_text(program([*bodies, ruler]))
        Path(folder, "clock.c").write_text(CLOCK % (len(bodies) + 1))
        steps = (
            "nasm -felf64 loops.asm", "ld loops.o -o loops", "objcopy -L _start loops.o",
            "gcc -O1 -no-pie -z noexecstack clock.c loops.o -o clock", "./clock",
        )  # fmt: skip
        for step in steps:
            output = subprocess.run(step.split(), cwd=folder, check=True, capture_output=True).stdout
        binary = read_binary(Path(folder, "loops"))
    *ticks, of_the_ruler = map(float, output.split())
    tracer = Tracer(binary.segments, 64)
    traces = (
        [tracer.trace(binary.symbols[f"loop{n}_{trips}"]) for trips in TRIPS] for n in range(len(bodies))
    )
    return list(zip(mixes, (each * len(ruler) / of_the_ruler for each in ticks), traces, strict=True))


def errors(timed, machine):
    found = {name: [] for name in MIXES}
    for name, measured, traces in timed:
        short, long = (simulate(trace, machine, warm_up=trace).cycles for trace in traces)
        found[name].append((long - short) / (TRIPS[1] - TRIPS[0]) / measured - 1)
    return found | {"**all**": [error for each in found.values() for error in each]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="native")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=N", help="changes a setting")
    arguments = parser.parse_args()
    changes = {name: int(figure) for name, figure in (each.split("=") for each in arguments.set)}
    found = errors(cases(), load_machine(arguments.target).with_parameters(**changes))
    rows = [(name, f"{median(map(abs, each)):.1%}", f"{fmean(each):+.1%}") for name, each in found.items()]
    print(table(("loops of", "median error", "mean signed error"), rows))


if __name__ == "__main__":
    main()
