"""What a compiled program launches, moves and exchanges, from its HLO. A loop counts each trip."""

import math
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

import jax
from flax import nnx
from jax.extend import xla
from jaxlib import xla_client

from diabolo_jax.models.weights import weights_of

INSTRUCTION = re.compile(r"^ *(?:ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)", re.M)
ARRAY = re.compile(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
NAME = re.compile(r"%[\w.-]+")
WORKSPACE = re.compile(r"[su]8\[\d+\]")
"""What cuBLAS and cuDNN are offered beside their results."""

FREE = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier")
COLLECTIVES = ("all-", "collective-", "ragged-", "reduce-scatter")


class Instruction(NamedTuple):
    name: str
    result: str
    kind: str
    operands: list[str]
    attributes: str

    @property
    def origin(self) -> str:
        return "".join(re.findall(r'op_name="(.*?)"', self.attributes))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(map(int, re.findall(r"\d+", each))) for _, each in ARRAY.findall(self.result)]

    @property
    def size(self) -> int:
        """Of its results, in bytes."""
        widths = (int(bits or 8) // 8 for bits, _ in ARRAY.findall(self.result))
        return sum(map(operator.mul, widths, map(math.prod, self.shapes)))

    def called(self, role: str) -> list[str]:
        return re.findall(rf"\b(?:{role})=(%[\w.-]+)", self.attributes)


class Launch(NamedTuple):
    """A kernel or a collective."""

    instruction: Instruction
    times: int
    bytes: int
    """Read and written, each time."""

    @property
    def is_collective(self) -> bool:
        return self.instruction.kind.startswith(COLLECTIVES)


def launches(hlo: str) -> list[Launch]:
    """A loop whose length depends on the data counts once, and so does each branch of a choice."""
    bodies = {
        name: [_parse(*each) for each in INSTRUCTION.findall(text)]
        for name, text in re.findall(r"^(ENTRY|%[\w.-]+) [^\n]*\{\n(.*?)^\}", hlo, re.M | re.S)
    }

    def within(name: str, times: int) -> Iterator[Launch]:
        sizes = {each.name: each.size for each in bodies[name]}
        for each in bodies[name]:
            if each.kind in ("while", "call", "conditional"):
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', each.attributes)
                for called in NAME.findall(each.attributes.partition("metadata=")[0]):
                    if called in bodies and not (trips and called in each.called("condition")):
                        yield from within(called, times * (int(trips[1]) if trips else 1))
            elif each.kind == "fusion":
                yield Launch(each, times, _fused_bytes(bodies[each.called("calls")[0]]))
            elif each.kind not in FREE and not each.kind.endswith("-done"):
                yield Launch(each, times, each.size + sum(sizes[name] for name in each.operands))

    return list(within("ENTRY", 1))


def _parse(name: str, result: str, kind: str, operands: str, attributes: str) -> Instruction:
    result = WORKSPACE.sub("", result) if kind == "custom-call" else result
    return Instruction(name, result, kind, NAME.findall(operands), attributes)


def _fused_bytes(body: list[Instruction]) -> int:
    """An operand that is only sliced counts for its slices."""

    def read(operand: Instruction) -> int:
        readers = (each for each in body if operand.name in each.operands)
        sliced = ("slice", "dynamic-slice")
        return min(
            operand.size, sum((each if each.kind in sliced else operand).size for each in readers)
        )

    return body[-1].size + sum(read(each) for each in body if each.kind == "parameter")


def partitioned(step: jax.stages.Traced) -> str:
    """The HLO that each device would run. Making machine code of it would take minutes more."""
    programs = []

    def keep_and_stop(program: bytes) -> None:
        programs.append(xla_client.hlo.HloModule.from_serialized_hlo_module_proto(program))
        raise InterruptedError

    lowered = step.lower(lowering_platforms=("tpu",))
    xla.register_hlo_module_transformation(keep_and_stop, name="stop", platforms="cpu")
    try:
        lowered.compile()
    except jax.errors.JaxRuntimeError:
        if not programs:
            raise
    finally:
        xla.clear_hlo_module_transformation("stop", platforms="cpu")
    return programs[0].to_string()


def strays(sent: list[Launch], model: nnx.Module, images: int) -> list[str]:
    """Collectives that are neither a sum the size of some weights, nor a number for each image."""
    weights = weights_of(model).values()
    covariances = {len(each) ** 2 for each in weights if each.ndim == 2}
    moments = {2 * each.size for each in weights if each.ndim == 1}
    sums = {1} | {each.size for each in weights} | covariances | moments
    return [
        f"{each.kind} of {list(shape)}, from {each.origin}"
        for each, _, _ in sent
        for shape in each.shapes
        if math.prod(shape) > images
        and not (each.kind.startswith("all-reduce") and math.prod(shape) in sums)
    ]
