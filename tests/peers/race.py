"""Races our NASM output against the fastest libraries, and against gcc and clang on our own C.

    python tests/peers/race.py [--target T]... [--cipher NAME]... [--no-compilers] [--verbose] [--write]

The exit status is 1 if a build fails or outputs differ.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import race_builds as builds
from pages import FIGURES, ROOT, rewrite, table
from race_libraries import CONDA_GCRYPT, LEVELS, LIBRARIES, environment

from roundsmith.compiler.machines import load_machine
from roundsmith.measure import cpu_name
from roundsmith.run.engines.choice import host_lacks
from roundsmith.tables import aligned

COMPILERS = ("gcc", "clang")
ECB, CTR, STREAM = range(3)
ROWS = {
    "skylake-32": "rc6 mars twofish rijndael",
    "x86-64": "rc6 mars twofish rijndael cast256",
    "avx2": "rc6 mars twofish rijndael serpent idea rc5 salsa20 chacha20 des tdes sm4",
    "avx512": "rc6 mars twofish rijndael serpent idea rc5 cast256 salsa20 chacha20 des tdes blowfish sm4",
    "sapphirerapids": "",
}


@dataclass(frozen=True)
class Entrant:
    title: str
    path: Path
    mode: int
    name: str = "-"
    verdict: str = ""
    least: float = 0
    median: float = 0
    """Both in nanoseconds a byte."""
    version: str = ""

    @property
    def label(self):
        return self.title if self.name == "-" else f"{self.title} {('ECB', 'CTR', '')[self.mode]}".strip()


@dataclass
class Race:
    target: str
    cipher: str
    entrants: list[Entrant] = field(default_factory=list)
    """Ours is the first."""
    sizes: tuple[int, int] = (0, 0)
    """The bytes of the key and of a block."""
    obstacle: str = ""
    has_failed: bool = False

    def fastest(self, titles):
        finishers = [each for each in self.entrants if each.title in titles and each.verdict == "agrees"]
        return min(finishers, key=lambda each: each.least, default=None)

    @property
    def rival(self):
        return self.fastest(COMPILERS if self.target == "skylake-32" else [each.title for each in LIBRARIES])

    def ratio(self, other):
        return other.least / self.entrants[0].least


def prepared(race, with_compilers, libraries):
    """Builds every entrant. `libraries` has the path of each library's."""
    machine = load_machine(race.target)
    if lacking := host_lacks(machine.cpuid_features):
        return replace(race, obstacle=f"not run: this CPU lacks {', '.join(lacking)}")
    try:
        ours = builds.artifact(race.cipher, race.target, "nasm")
        signature = ours.signature
        modes = [STREAM] if signature.kind == "stream" else [ECB, CTR]
        entrants = [Entrant("ours", builds.kernel_entrant(ours), modes[0])]
        if with_compilers or machine.bits == 32:
            source = builds.artifact(race.cipher, race.target, "c", 1 if machine.bits == 32 else None)
            flags = builds.compiler_flags(race.target)
            entrants += [Entrant(cc, builds.kernel_entrant(source, cc, flags), modes[0]) for cc in COMPILERS]
    except Exception as failure:
        cause = " ".join(str(failure).splitlines()[:2])[:200]
        return replace(race, obstacle=f"FAILED to build: {type(failure).__name__}: {cause}", has_failed=True)
    for library in LIBRARIES if machine.bits == 64 else ():
        if library.title in libraries and (name := library.names.get(race.cipher)):
            entrants += [Entrant(library.title, libraries[library.title], mode, name) for mode in modes]
    return replace(race, entrants=entrants, sizes=(builds.key_bits(signature) // 8, signature.block_bytes))


def timed(race, size, seconds):
    if race.obstacle:
        return race
    level, (key_bytes, block_bytes) = LEVELS[race.target], race.sizes
    command = [
        builds.referee(load_machine(race.target).bits),
        level,
        key_bytes,
        block_bytes,
        size,
        1000 * seconds,
    ]
    command += [word for each in race.entrants for word in (each.path, each.name, each.mode)]
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment(level), capture_output=True, text=True
    )
    if done.returncode:
        return replace(
            race, obstacle=f"FAILED with status {done.returncode} {done.stderr.strip()}", has_failed=True
        )
    entrants = [
        replace(each, verdict=verdict, least=float(least), median=float(median), version=version)
        for each, (verdict, least, median, version) in zip(
            race.entrants, (line.split(maxsplit=3) for line in done.stdout.splitlines()), strict=True
        )
    ]
    if differing := [each.label for each in entrants if each.verdict == "differs"]:
        return replace(
            race, obstacle=f"FAILED: our output is not that of {', '.join(differing)}", has_failed=True
        )
    return replace(race, entrants=entrants, obstacle="")


HEADING = ("target", "cipher", "ours MB/s", "spread", "rival", "its MB/s", "ratio", "over our C")


def cells(race):
    if race.obstacle:
        return (race.target, race.cipher, "", "", race.obstacle, "", "", "")
    ours, rival, compiler = race.entrants[0], race.rival, race.fastest(COMPILERS)
    own = (race.target, race.cipher, f"{1000 / ours.least:,.0f}", f"{ours.median / ours.least - 1:.0%}")
    over_c = f"{race.ratio(compiler):.2f} ({compiler.title})" if compiler and compiler is not rival else ""
    if rival is None:
        return (*own, "no library has it", "", "", over_c)
    return (*own, rival.label, f"{1000 / rival.least:,.0f}", f"{race.ratio(rival):.2f}", over_c)


def means(races):
    """Our NASM over gcc and clang on our own widened C."""
    for target in dict.fromkeys(race.target for race in races if race.target != "skylake-32"):
        done = [
            race for race in races if race.target == target and not race.obstacle and race.fastest(COMPILERS)
        ]
        if done:
            gcc, clang, better = (
                statistics.geometric_mean(race.ratio(race.fastest(titles)) for race in done)
                for titles in (["gcc"], ["clang"], COMPILERS)
            )
            flags = " ".join(builds.compiler_flags(target))
            yield (target, f"`{flags}`", str(len(done)), f"{gcc:.2f}", f"{clang:.2f}", f"{better:.2f}")


MEANS_HEADING = ("geometric mean", "flags", "ciphers", "over gcc", "over clang", "over the better")


def setting(races, size):
    versions = {each.title: each.version for race in races for each in race.entrants if each.version}
    compilers = " and ".join(f"{name} {builds.version_of(name)}" for name in COMPILERS)
    yield f"Measured on {cpu_name()}, on {size:,} bytes in place, with {compilers}."
    if "libgcrypt" in versions and CONDA_GCRYPT.title not in versions:
        yield (
            f"The only libgcrypt here is {versions['libgcrypt']}. 1.12 is faster at Twofish, so that"
            " row flatters us; with micromamba on the PATH it is installed."
        )


def library_rows(races):
    versions = {each.title: each.version for race in races for each in race.entrants if each.version}
    return [(each.title, versions[each.title], each.held_by) for each in LIBRARIES if each.title in versions]


LIBRARY_HEADING = ("library", "version", "held to the target's extensions by")


def page_text(races, size, command):
    tables = [
        (HEADING, list(map(cells, races))),
        (MEANS_HEADING, list(means(races))),
        (LIBRARY_HEADING, library_rows(races)),
    ]
    opening = " ".join([*setting(races, size), f"The command was `{command}`."])
    return "\n\n".join([opening, *(table(heading, rows) for heading, rows in tables if rows)])


def chosen(targets, ciphers):
    """The cells of the table; a cipher that is named together with a target is raced even without a row."""
    return [
        Race(target, cipher)
        for target in targets or ROWS
        for cipher in ciphers or ROWS[target].split()
        if cipher in ROWS[target].split() or targets
    ]


def built_libraries(pool):
    subprocess.run(
        [ROOT / ".ci" / "packages", "nasm", "gcc", "g++", "clang", *(each.package for each in LIBRARIES)],
        check=True,
    )
    subprocess.run([ROOT / ".ci" / "packages", f"gcc-{builds.version_of('gcc')}-multilib"], check=True)
    present = [each for each in LIBRARIES if each is not CONDA_GCRYPT or builds.has_new_gcrypt()]
    entrants = {each.title: pool.submit(builds.library_entrant, each) for each in present}
    for title, entrant in entrants.items():
        if failure := entrant.exception():
            sys.exit(f"The race needs {title}, or its ratios would flatter us: {failure}")
    return {title: entrant.result() for title, entrant in entrants.items()}


def parsed(words):
    def names(text):
        return text.split(",")

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", type=names, action="extend", default=[], help=", ".join(ROWS))
    parser.add_argument("--cipher", type=names, action="extend", default=[], help="repeat it, or use commas")
    parser.add_argument(
        "--no-compilers", action="store_true", help="leave out gcc and clang on 64-bit targets"
    )
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    parser.add_argument("--kilobytes", type=int, default=16, help="in one call")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="builds at a time")
    parser.add_argument("--verbose", action="store_true", help="show every entrant")
    parser.add_argument("--write", action="store_true", help="rewrite docs/figures.md")
    arguments = parser.parse_args(words)
    if unknown := set(arguments.target) - set(ROWS):
        parser.error(f"there is no row for {', '.join(sorted(unknown))}; use {', '.join(ROWS)}")
    if not chosen(arguments.target, arguments.cipher):
        parser.error("no row has these ciphers; name a --target too")
    if arguments.write and (arguments.target or arguments.cipher or arguments.no_compilers):
        parser.error("--write takes the whole table, so leave out the filters")
    if min(arguments.kilobytes, arguments.jobs) < 1:
        parser.error("--kilobytes and --jobs are 1 or more")
    return arguments


def main(words):
    arguments = parsed(words)
    races, size = chosen(arguments.target, arguments.cipher), 1024 * arguments.kilobytes
    with ProcessPoolExecutor(arguments.jobs) as pool:
        libraries = built_libraries(pool)
        pending = [pool.submit(prepared, race, not arguments.no_compilers, libraries) for race in races]
        races = [future.result() for future in pending]
    for index, race in enumerate(races):
        races[index] = race = timed(race, size, arguments.seconds)
        if arguments.verbose and not race.obstacle:
            speeds = (
                f"{each.label} {1000 / each.least:,.0f}" if each.least else f"{each.label} absent"
                for each in race.entrants
            )
            print(f"{race.target} {race.cipher}, MB/s: {'; '.join(speeds)}", flush=True)
    print("\n".join(aligned([HEADING, *map(cells, races)], right=(2, 3, 5, 6))), end="\n\n")
    for heading, rows in ((MEANS_HEADING, list(means(races))), (LIBRARY_HEADING, library_rows(races))):
        if rows:
            print(
                "\n".join(aligned([heading, *([cell.replace("`", "") for cell in row] for row in rows)])),
                end="\n\n",
            )
    print("\n".join(setting(races, size)))
    if any(race.has_failed for race in races):
        return 1
    if arguments.write:
        rewrite(
            FIGURES,
            "race",
            page_text(races, size, shlex.join(["make", "bench", f"BENCH_FLAGS={' '.join(words)}"])),
        )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
