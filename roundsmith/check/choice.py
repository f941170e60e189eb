"""Whether a library with several targets chooses the best that a CPU has, here and on lesser CPUs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from roundsmith import run
from roundsmith.backends.artifact import Artifact, Choices
from roundsmith.check.results import Finding
from roundsmith.check.samples import sample_keys
from roundsmith.check.trial import Trial
from roundsmith.check.verdicts import Verdicts
from roundsmith.compiler.machines.features import OPTIONAL_FEATURES
from roundsmith.compiler.machines.host import host_features
from roundsmith.dsl.signature import Model
from roundsmith.run.engines.choice import QEMU_FEATURES, obstacle
from roundsmith.run.engines.script import Contents, Outcome

_CHOICE = "choice of target"
_DENIALS = {"avx2": "AVX2", "bmi2": "BMI2", "aes": "AES", "xsave": "AVX", "cmov": "CMOV", "mmx": "MMX"}
"""As qemu spells each, with the feature that goes with it. Without xsave, no system saves AVX's registers."""
_OF_QEMU = QEMU_FEATURES | {"CMOV", "MMX"}


def check_choice(kernel: run.Kernel, model: Model, seed: int, seconds: float) -> Iterator[Finding]:
    artifact = kernel.artifact
    if kernel.engine == "native":
        yield _on(kernel, "this CPU", host_features(), model, seed, seconds)
    if reason := obstacle("qemu", artifact):
        yield Finding(f"{_CHOICE} on other CPUs", "not run", reason)
        return
    emulated = replace(kernel, engine="qemu")
    yield _on(emulated, "a CPU without AVX-512", _OF_QEMU, model, seed, seconds)
    for name, feature in _DENIALS.items():
        is_asked = feature != "MMX" or artifact.emit != "llvm"
        if feature in artifact.every_feature - artifact.cpuid_features and is_asked:
            cpu = f"a CPU without {name.upper()}"
            yield _on(replace(emulated, denied=name), cpu, _OF_QEMU - {feature}, model, seed, seconds)


def _on(kernel: run.Kernel, cpu: str, has: Set[str], model: Model, seed: int, seconds: float) -> Finding:
    choices, check = kernel.artifact.choices, f"{_CHOICE} on {cpu}"
    assert choices is not None
    trial, state = _use(kernel.artifact, check, model, seed)
    verdicts, chosen = Verdicts([]), list[int]()

    def runner(scripts: Sequence[run.Script]) -> list[Outcome]:
        outcomes = kernel.run(scripts, seconds)
        for result in outcomes[0].results[state : state + 1]:
            assert isinstance(result, Contents)
            chosen.append(int.from_bytes(result.data[choices.offset :][:4], "little"))
        return outcomes

    verdicts.run([trial], runner)
    names, best = list(choices.features), _best(choices, has)
    if chosen and chosen != [best]:
        named = names[chosen[0]] if chosen[0] < len(names) else f"number {chosen[0]}"
        verdicts.fail(check, f"the library chooses {named}, not {names[best]}")
    finding = next(verdicts.findings())
    if verdicts.failures:
        return Finding(check, "failed", next(iter(verdicts.failures.values())))
    return replace(finding, detail=finding.detail or names[best])


def _best(choices: Choices, has: Set[str]) -> int:
    later = list(choices.features.values())[1:]
    return sum(1 for _ in itertools.takewhile(lambda needs: needs & OPTIONAL_FEATURES <= has, later))


def _use(artifact: Artifact, check: str, model: Model, seed: int) -> tuple[Trial, int]:
    """One message, long enough for the widest loop. Also the step that reads eKey just after the choice."""
    signature, trial = artifact.signature, Trial(artifact, check, "")
    blocks = min(artifact.widest_step + 1, 1 << (signature.counter_bits or 64))
    text = bytes(n % 251 for n in range(blocks * signature.block_bytes))
    if signature.kind == "hash":
        state, digest = trial.state(), trial.output("digest", signature.digest_bytes)
        trial.call("Init", state, writes=[state])
        step = trial.read(state)
        trial.call("Update", trial.input("in", text), len(text), state, writes=[state])
        trial.call("Final", state, digest, writes=[state, digest])
        trial.expect("the digest", [trial.read(digest)], model.digest(text))
        return trial, step
    key = sample_keys(signature, seed)[0]
    state = trial.keyed(key)
    step = trial.read(state)
    if signature.kind == "block":
        trial.converts("Enc", [text], model.encrypt(key, text), state)
    else:
        iv = bytes(signature.iv_bits[8 * len(key)][0] // 8)
        trial.set_up("IV", "iv", iv, state)
        trial.converts("Enc", [text], model.stream(key, iv, text)[0], state)
    return trial, step
