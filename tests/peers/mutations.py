"""Mutates single instructions of emitted kernels, and fails if `prove` passes one that changes a result.

    python tests/peers/mutations.py [--count 500] [--seed 0] [--target pentium2] [SPEC...]

A mutant that is proved is then run, on this CPU or an emulator, against the interpreter.
"""

import argparse
import random
import re
import sys
from collections import Counter
from dataclasses import replace

import calls

from roundsmith import run
from roundsmith.build import build, compiling, load_spec
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.options import Options
from roundsmith.prove.prover import Prover

_INSTRUCTION = re.compile(r"\s+(?!align\b|d[bwdq]\b|times\b)([a-z]\w*)\b([^;]*)")
_ALIKE = [
    "add sub xor or and adc sbb",
    "rol ror shl shr sar",
    "inc dec neg not",
    "movzx movsx",
    "cmp test",
    "jz jnz jb jae ja jbe",
    "pxor por pand paddd psubd",
    "vpxor vpor vpand vpandn vpaddd vpsubd",
    "vpxord vpord vpandd vpaddd",
    "vpslld vpsrld vpsrad",
    "vprold vprord",
    "vprolvd vprorvd vpsllvd",
    "vpunpckldq vpunpckhdq vpunpcklqdq",
    "vaesenc vaesenclast vaesdec vaesdeclast",
]
_REGISTERS = [
    "eax ebx ecx edx esi edi ebp",
    "al bl cl dl ah bh ch dh",
    "rax rbx rcx rdx rsi rdi r8 r9",
    "r8d r9d r10d r11d",
    *(" ".join(f"{file}{n}" for n in range(8)) for file in ("mm", "xmm")),
    *(" ".join(f"{file}{n}" for n in range(16)) for file in ("ymm", "zmm")),
]


def _others(word, families):
    return [
        other for family in map(str.split, families) if word in family for other in family if other != word
    ]


def changed(line, source):
    """The line without its instruction, or with it twice, or with another mnemonic, register or number."""
    mnemonic, operands = _INSTRUCTION.match(line).groups()
    text = f"    {mnemonic}{operands}".rstrip()
    ways = [[""], [f"{text}\n{text}"], [f"    {other}{operands}" for other in _others(mnemonic, _ALIKE)]]
    for token in re.finditer(r"\b\w+\b", text):
        if token[0][0].isdigit():
            value = int(token[0], 0)
            options = [
                str(n) for n in (value + 1, abs(value - 1), value + 4, value ^ 1 << source.randrange(8))
            ]
        else:
            options = _others(token[0], _REGISTERS)
        ways.append([text[: token.start()] + option + text[token.end() :] for option in options])
    return source.choice(source.choice([way for way in ways if way]))


class Subject:
    def __init__(self, name, target):
        options = Options(target=target, only=frozenset({"Enc", "Dec", "KS"}), constant_time=False)
        spec = load_spec(name, options)
        if len(spec.program.variants) > 1:
            # One key length keeps each proof short.
            options = replace(options, defines={"key_bits": spec.program.signature.key_bits[0]})
            spec = load_spec(name, options)
        built = build(spec, options)
        self.name, self.program, self.artifact = name, spec.program, built.artifact
        self.prover = Prover(self.program, built.interface.layout)
        self.lines = self.artifact.content.decode().split("\n")
        self.places, function = [], None
        for number, line in enumerate(self.lines):
            if label := re.match(r"(\w+):", line):
                found = re.search(r"(?<!schedule)_(en|de)crypt|(?<!KS)(En|De)c$", label[1])
                function = found and f"{(found[1] or found[2]).title()}c"
            elif function and _INSTRUCTION.match(line):
                self.places.append((number, function))

    def mutant(self, source):
        """One that assembles: its function, what was changed, and the object."""
        while True:
            number, function = source.choice(self.places)
            line = changed(self.lines[number], source)
            text = "\n".join([*self.lines[:number], line, *self.lines[number + 1 :]])
            try:
                content = run.to_object(replace(self.artifact, content=text.encode()))
            except run.KernelFault:
                continue
            old = self.lines[number].partition(";")[0]
            description = (
                f"{self.name}, line {number + 1}: `{' '.join(old.split())}` to `{' '.join(line.split())}`"
            )
            return function, description, replace(self.artifact, emit="obj", content=content)

    def is_right(self, artifact, function, jobs):
        model = Interpreter(self.program)
        expected, actual = (
            (model.encrypt, calls.encrypt_many) if function == "Enc" else (model.decrypt, calls.decrypt_many)
        )
        try:
            return actual(artifact, jobs) == [expected(*job) for job in jobs]
        except run.KernelFault:
            return False

    def verdict(self, function, artifact, source):
        """The claim's status, or what is wrong with it."""
        (claim,) = self.prover.claims(artifact, function)
        signature, example = self.program.signature, claim.counterexample
        if claim.status == "proved":
            counts = {*claim.counts, 2 * max(claim.counts) + 3}
            key = source.randbytes(signature.key_bits[0] // 8)
            jobs = [(key, source.randbytes(count * signature.block_bytes)) for count in counts if count]
            return "proved" if self.is_right(artifact, function, jobs) else "WRONGLY PROVED"
        is_replayable = example and example.key and not example.reads_junk and not example.in_place
        if is_replayable and self.is_right(artifact, function, [(example.key, example.input)]):
            return "WRONGLY REFUTED"
        return claim.status


def campaign(names, target, count, seed, log=lambda _: None):
    source, verdicts = random.Random(seed), Counter()
    for position, name in enumerate(names):
        subject = Subject(name, target)
        with compiling(), subject.prover:
            for _ in range(position, count, len(names)):
                function, description, artifact = subject.mutant(source)
                verdicts[verdict := subject.verdict(function, artifact, source)] += 1
                if verdict != "failed":
                    log(f"{verdict}: {description}")
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("specs", nargs="*", default=["rc6", "rijndael", "twofish", "mars", "serpent"])
    parser.add_argument("--target", default="pentium2")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    verdicts = campaign(
        given.specs, given.target, given.count, given.seed, lambda line: print(line, flush=True)
    )
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return any(verdict.isupper() for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
