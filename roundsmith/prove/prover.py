"""Proves each function of a kernel for each key length, on enough lengths of input to run all its code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from roundsmith.backends.artifact import Artifact
from roundsmith.build import compiling
from roundsmith.compiler.ir.layout import Layout
from roundsmith.dsl.tree import Program
from roundsmith.prove import graph, terms
from roundsmith.prove.calls import BlockCalls, Buffers, Goal, StepCalls
from roundsmith.prove.ekey import STATE
from roundsmith.prove.equality import Assignment, Comparer, all_of, under
from roundsmith.prove.errors import Undecided
from roundsmith.prove.executor import Branch, Executor, Path
from roundsmith.prove.graph import BLOCK, Term, const
from roundsmith.prove.memory import Memory
from roundsmith.prove.results import Claim, Counterexample, Proof
from roundsmith.prove.scope import NOT_PROVED, PROVED
from roundsmith.prove.vector_rows import forget_results
from roundsmith.run import link, to_object

_STEPS_A_BLOCK = 1_000_000
_LEAST_HORIZON = 9
_ALL_REHEARSED = 20
"""Above this, only whole strides with the shortest tails are, unless some code is still not reached."""
_LAST_HORIZON = 1040
_STEP_FUNCTIONS = ("_encrypt", "_decrypt", "_compress", "_authenticate")


class _Failed(Exception):
    def __init__(self, detail: str, counterexample: Counterexample | None = None) -> None:
        super().__init__(detail)
        self.counterexample = counterexample


def prove_artifact(
    artifact: Artifact, program: Program, layout: Layout, report: Callable[[Claim], None] = lambda _: None
) -> Proof:
    """`artifact` is NASM source or an object. `report` hears of each claim as it is settled."""
    signature, assembled = program.signature, replace(artifact, emit="obj", content=to_object(artifact))
    claims: list[Claim] = []
    with compiling(), Prover(program, layout) as prover:
        for function in artifact.exports.at("bulk"):
            for claim in prover.claims(assembled, function):
                report(claim)
                claims.append(claim)
    others = sorted(link(assembled.content).exports - {claim.function for claim in claims})
    not_proved = (NOT_PROVED[signature.family], *[", ".join(others)] * bool(others))
    return Proof(tuple(claims), PROVED[signature.family], not_proved, *prover.comparer.lemmas)


class Prover:
    """Keeps the spec's side from one kernel to the next, until its `with` ends."""

    def __init__(self, program: Program, layout: Layout) -> None:
        self._program, self._layout, self.comparer = program, layout, Comparer()
        self._calls: dict[str, list[BlockCalls]] = {}

    def __enter__(self) -> Prover:
        return self

    def __exit__(self, *_: object) -> None:
        graph.forget()
        forget_results()

    def claims(self, artifact: Artifact, function: str) -> list[Claim]:
        """One for each variant. They share code, so whether all of it has run is known only at the end."""
        program, image, name = self._program, link(to_object(artifact)), artifact.prefix + function
        if name not in image.exports:
            return [Claim(name, program.signature.key_bits, "failed", (), "the kernel does not export it")]
        if self._layout.relied_on:
            detail = f"it relies on what setup leaves in {self._layout.relied_on[0]}, which is not proved"
            return [Claim(name, program.signature.key_bits, "undecided", (), detail)]
        kind = BlockCalls if program.signature.family == "block" else StepCalls
        if function not in self._calls:
            numbers = range(len(program.variants))
            self._calls[function] = [kind(program, n, self._layout, function, artifact.bits) for n in numbers]
        executor = Executor(image, artifact.bits)
        attempts = [_Attempt(name, calls, executor, self.comparer) for calls in self._calls[function]]

        def unexecuted() -> list[int]:
            steps = [at for at in executor.called if any(s in image.locate(at) for s in _STEP_FUNCTIONS)]
            if not steps or kind is BlockCalls:
                return executor.unexecuted([image.symbols[name]])
            # A loop that carries state has an arm that passes it on when there is no trip to make.
            return [at for at in executor.unexecuted(steps) if not executor.only_copies(at)]

        for horizon in (max(_LEAST_HORIZON, 2 * artifact.widest_step + 1), _LAST_HORIZON):
            claims = [attempt.up_to(horizon) for attempt in attempts]
            if any(claim.status != "proved" for claim in claims) or not (missed := unexecuted()):
                return claims
            if all(attempt.never_reaches(missed) for attempt in attempts):
                return claims
        detail = f"no length up to {_LAST_HORIZON} reaches {executor.describe(missed[0])}"
        return [replace(claim, status="undecided", detail=detail) for claim in claims]


class _Attempt:
    """One function and one variant."""

    def __init__(self, name: str, calls: BlockCalls, executor: Executor, comparer: Comparer) -> None:
        self._name, self._calls, self._executor, self._comparer = name, calls, executor, comparer
        self._entry = executor.image.symbols[name]
        self._turns: set[tuple[Branch, Branch]] = set()
        self._counts: list[int] = []
        self._stride = 1
        """The last length that entered new code."""

    def up_to(self, horizon: int) -> Claim:
        claim = Claim(self._name, self._calls.variant.key_bits, "proved", ())
        for count in self._worthwhile(horizon):
            try:
                for in_place in self._calls.placements:
                    self._prove(count, in_place)
            except (_Failed, Undecided) as cause:
                unit = "block" if self._calls.signature.kind != "stream" else "step"
                detail = f"on {count} {unit}{'s' * (count != 1)}{' in place' * in_place}, {cause}"
                if isinstance(cause, Undecided):
                    claim = replace(claim, status="undecided", detail=detail)
                else:
                    claim = replace(
                        claim, status="failed", detail=detail, counterexample=cause.counterexample
                    )
                break
            self._counts.append(count)
        return replace(claim, counts=tuple(sorted(self._counts)))

    def never_reaches(self, targets: Sequence[int]) -> bool:
        """Whether the code there is dead. With the length unknown, this gets only as far as a loop."""

        def any_length(memory: Memory) -> tuple[Sequence[Term], Buffers]:
            (source, _, *rest), buffers = self._calls.arguments(0, False, memory)
            return [source, graph.variable(("length",), self._executor.bits), *rest], buffers

        leading = self._executor.leading_to(targets)
        paths = self._executor.paths(self._entry, any_length, _STEPS_A_BLOCK, leading)
        try:
            ends = [path.conditions for path in paths if path.violation or path.stop in targets]
            return not any(map(self._comparer.example, ends))
        except Undecided:
            return False

    def _worthwhile(self, horizon: int) -> Iterator[int]:
        """The lengths that take a new turn. Before the first to enter new code comes the longest tail."""
        for count in range(_LAST_HORIZON + 1):
            if count > max(horizon, 2 * max(self._counts, default=0) + 1):
                return
            is_likely = count <= _ALL_REHEARSED or count % self._stride in self._counts[:3]
            if count in self._counts or not (is_likely or horizon == _LAST_HORIZON):
                continue
            prepare = partial(self._calls.arguments, count, False)
            guess = self._executor.rehearsal(self._entry, prepare, _STEPS_A_BLOCK) if count > 2 else None
            if guess is None or not guess.turns <= self._turns:
                if guess is None and count:
                    self._stride = count
                    if count - 1 not in self._counts:
                        yield count - 1
                known = len(self._turns)
                yield count
                if guess and len(self._turns) == known:
                    # The rehearsal was wrong, and would be so again.
                    self._turns |= guess.turns

    def _prove(self, count: int, in_place: bool) -> None:
        calls, comparer = self._calls, self._comparer
        prepare = partial(calls.arguments, count, in_place)
        for path in self._executor.paths(self._entry, prepare, _STEPS_A_BLOCK * (count + 1)):
            self._turns |= path.turns
            if path.violation:
                if not path.conditions or comparer.example(path.conditions):
                    raise _Failed(path.violation)
            elif (must_not := calls.refusal(count, path)) is not None:
                if comparer.example([*path.conditions, must_not]):
                    raise _Failed("it returns -1 without cause")
            else:
                self._executor.usual.update(path.forks)
                self._compare(count, in_place, path)

    def _compare(self, count: int, in_place: bool, path: Path[Buffers]) -> None:
        for divisor in path.cpu.divisors:
            if self._comparer.difference([(const(0, 1), terms.is_zero(divisor))], path.conditions):
                raise _Failed("it can divide by zero")
        for goal in self._calls.goals(count, path):
            pairs = [(expected, actual) for _, expected, actual in goal.pairs]
            if found := self._comparer.difference(pairs, path.conditions):
                example = self._counterexample(count, in_place, goal, path, found)
                raise _Failed(f"{example.where} differs from the spec", example)

    def _counterexample(
        self, count: int, in_place: bool, goal: Goal, path: Path[Buffers], found: Assignment
    ) -> Counterexample:
        calls, samples, key = self._calls, under(found), None
        if calls.signature.kind == "block":
            candidate, state = calls.ekey.of_a_key
            keyed = under(lambda variable: state.get(variable, found(variable)))
            differs = terms.invert(all_of([terms.eq(a, b) for _, a, b in goal.pairs]))
            if keyed.of(all_of([differs, *path.conditions]))[0]:
                samples, key = keyed, candidate

        def content(*words: Term) -> bytes:
            return b"".join(samples.of(word)[0].to_bytes(word.width // 8, "little") for word in words)

        where, expected, actual = next(pair for pair in goal.pairs if content(pair[1]) != content(pair[2]))
        variables = [term for term in graph.in_order([actual, *path.conditions]) if term.op == "variable"]
        return Counterexample(
            content(*calls.ekey.bytes),
            content(*(calls.block(number - goal.first) for number in range(count))),
            in_place, where, content(expected), content(actual), key,
            reads_junk=any(variable.attr[0] not in (BLOCK, STATE) for variable in variables),
        )  # fmt: skip
