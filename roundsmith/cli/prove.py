"""`roundsmith prove`."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, replace
from typing import Annotated

import typer

from roundsmith.backends.interface import describe_lengths
from roundsmith.build import build, load_spec
from roundsmith.check.soundness import require_sound
from roundsmith.cli.arguments import AsJson, option
from roundsmith.cli.options import SpecArgument, with_build_options
from roundsmith.dsl.diagnostics import InputError, bad_input
from roundsmith.handwritten import artifact_of_asm
from roundsmith.options import Options
from roundsmith.prove import Claim, Counterexample, Proof, prove_artifact
from roundsmith.run import KernelFault

_LONGEST_SHOWN = 256


@with_build_options
def prove(
    spec: SpecArgument,
    options: Options,
    asm: Annotated[str | None, option("FILE", "Prove this NASM file instead.")] = None,
    as_json: AsJson = False,
) -> None:
    loaded = load_spec(spec, options)
    require_sound(loaded)
    if asm is None:
        built = build(loaded, options)
        artifact = built.artifact if shutil.which("nasm") else built.as_object()
    else:
        artifact = artifact_of_asm(asm, loaded, options)
        built = build(loaded, replace(options, only=frozenset({"Wipe"})))
    layout = built.interface.layout
    if artifact.ekey_bytes != layout.size:
        cause = f"its header gives eKey {artifact.ekey_bytes} bytes, and this build {layout.size}"
        fix = "a proof needs the layout of eKey, so give the spec and the options that made the file"
        raise bad_input(asm, cause, fix)
    try:
        proof = prove_artifact(artifact, loaded.program, layout, (lambda _: None) if as_json else _show)
    except KernelFault as fault:
        if asm is None:
            raise
        raise InputError(f"{asm}: error: {fault}") from None
    name, subject = loaded.program.signature.name, asm or artifact.emit
    if as_json:
        facts = {"cipher": name, "target": artifact.target, "subject": subject, "status": proof.status}
        print(json.dumps(facts | asdict(proof), indent=2, default=bytes.hex))
    else:
        _show_scope(proof)
        print(f"{name} for {artifact.target}: {_verdict(proof.status)} ({subject})")
    raise typer.Exit(proof.exit_status)


def _verdict(status: str) -> str:
    return "FAILED" if status == "failed" else status


def _show(claim: Claim) -> None:
    keys = f", keys of {describe_lengths(claim.key_bits)} bits" * bool(claim.key_bits)
    detail = f": {claim.detail}" if claim.detail else f" at lengths {', '.join(map(str, claim.counts))}"
    print(f"{claim.function}{keys}: {_verdict(claim.status)}{detail}", flush=True)
    if claim.counterexample:
        _show_counterexample(claim.counterexample)


def _show_counterexample(example: Counterexample) -> None:
    rows = {"eKey": example.ekey} if example.key is None else {"key": example.key}
    rows |= {"input": example.input, "spec": example.expected, "kernel": example.actual}
    for label, value in rows.items():
        rest = f"... ({len(value)} bytes; --json gives all)" * (len(value) > _LONGEST_SHOWN)
        print(f"    {label:<7}{value[:_LONGEST_SHOWN].hex()}{rest}")
    if example.reads_junk:
        print("    The result also depends on an address, or on a register or memory that nothing has set.")


def _show_scope(proof: Proof) -> None:
    if any(claim.status == "proved" for claim in proof.claims):
        print("Proved means:", *proof.proved, sep="\n    ")
    print("Not proved, only tested by `roundsmith check`:", *proof.not_proved, sep="\n    ")
