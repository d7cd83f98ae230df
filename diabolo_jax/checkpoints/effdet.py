"""Converts the tensors of timm's EfficientNet and effdet's EfficientDet to our names and layout."""

from collections.abc import Mapping

import numpy as np

from data_pipelines.errors import UserError
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.efficientdet.anchors import ANCHORS_PER_CELL, STRIDES
from diabolo_jax.models.efficientdet.bifpn import WIRING
from diabolo_jax.models.efficientdet.family import FAMILY
from diabolo_jax.models.weights import Weights

CLASSIFIER = ("conv_head.", "bn2.", "classifier.")
XY_FROM_YX = [1, 0, 3, 2]
NORM = {"scale": "weight", "bias": "bias", "mean": "running_mean", "variance": "running_var"}


def from_timm(tensors: Mapping[str, np.ndarray], model: Diabolo, source: str) -> Weights:
    """The backbone's weights."""
    features = {f"backbone.{k}": v for k, v in tensors.items() if not k.startswith(CLASSIFIER)}
    converter = _Converter(features, model, source)
    converter.backbone()
    return converter.finish()


def from_effdet(tensors: Mapping[str, np.ndarray], model: Diabolo, source: str) -> Weights:
    """The detector's weights. The class head keeps as many class slots as the tensors have."""
    converter = _Converter(tensors, model, source)
    converter.backbone()
    converter.bifpn()
    converter.head("class_head", "class_net")
    converter.head("box_head", "box_net")
    weights = converter.finish()
    for name in ("detector/box_head/output/kernel", "detector/box_head/output/bias"):
        weights[name] = weights[name][..., XY_FROM_YX]
    return weights


class _Converter:
    """Takes each of their tensors once, so that what is left over can be refused."""

    def __init__(self, tensors: Mapping[str, np.ndarray], model: Diabolo, source: str) -> None:
        self.theirs = {k: v for k, v in tensors.items() if not k.endswith("num_batches_tracked")}
        self.ours: dict[str, np.ndarray] = {}
        self.model, self.source = model, source
        if model.settings.detector not in FAMILY:
            raise self.mismatch("is read as EfficientDet's weights, which do not fit")
        self.architecture = FAMILY[model.settings.detector]

    def finish(self) -> dict[str, np.ndarray]:
        if self.theirs:
            raise self.mismatch(f"has a tensor {min(self.theirs)} that is not used by")
        return {f"detector/{name}": value for name, value in self.ours.items()}

    def mismatch(self, problem: str) -> UserError:
        return UserError(
            f"{self.source} {problem} model.detector={self.model.settings.detector}. "
            "Set model.detector to the size that these weights are for."
        )

    def take(self, name: str) -> np.ndarray:
        if name not in self.theirs:
            raise self.mismatch(f"lacks the tensor {name} of")
        return np.asarray(self.theirs.pop(name), np.float32)

    def pointwise(self, ours: str, theirs: str) -> None:
        self.ours[f"{ours}/kernel"] = self.take(f"{theirs}.weight")[:, :, 0, 0].T

    def depthwise(self, ours: str, theirs: str) -> None:
        self.ours[f"{ours}/kernel"] = self.take(f"{theirs}.weight")[:, 0].transpose(1, 2, 0)

    def separable(self, ours: str, theirs: str) -> np.ndarray:
        self.depthwise(f"{ours}/depthwise", f"{theirs}.conv_dw")
        self.pointwise(f"{ours}/pointwise", f"{theirs}.conv_pw")
        return self.take(f"{theirs}.conv_pw.bias")

    def projection(self, ours: str, theirs: str, shape: tuple[int, ...] = (-1,)) -> None:
        kernel = self.take(f"{theirs}.weight")[:, :, 0, 0].T
        self.ours[f"{ours}/kernel"] = kernel.reshape(len(kernel), *shape)
        self.ours[f"{ours}/bias"] = self.take(f"{theirs}.bias").reshape(shape)

    def norm(self, ours: str, theirs: str, bias_before: np.ndarray | float = 0.0) -> None:
        """A bias before a batch norm only moves its mean, so it is folded into that."""
        self.ours |= {f"{ours}/{a}": self.take(f"{theirs}.{b}") for a, b in NORM.items()}
        self.ours[f"{ours}/mean"] = self.ours[f"{ours}/mean"] - bias_before

    def adapter(self, ours: str, theirs: str) -> None:
        self.pointwise(f"{ours}/convolution", f"{theirs}.conv.conv")
        self.norm(f"{ours}/norm", f"{theirs}.conv.bn", self.take(f"{theirs}.conv.conv.bias"))

    def backbone(self) -> None:
        stem = self.take("backbone.conv_stem.weight").transpose(2, 3, 1, 0)
        self.ours["backbone/stem/convolution/kernel"] = stem
        self.norm("backbone/stem/norm", "backbone.bn1")
        blocks = [
            (f"backbone.blocks.{number}.{index}", stage.expansion > 1)
            for number, stage in enumerate(self.architecture.stages)
            for index in range(stage.blocks)
        ]
        for index, (theirs, expands) in enumerate(blocks):
            self.block(f"backbone/blocks/{index}", theirs, expands)

    def block(self, ours: str, theirs: str, expands: bool) -> None:
        layers = [("expand", "conv_pw"), ("depthwise", "conv_dw"), ("project", "conv_pwl")]
        if not expands:
            layers = [("depthwise", "conv_dw"), ("project", "conv_pw")]
        for number, (layer, convolution) in enumerate(layers, 1):
            convert = self.depthwise if layer == "depthwise" else self.pointwise
            convert(f"{ours}/{layer}/convolution", f"{theirs}.{convolution}")
            self.norm(f"{ours}/{layer}/norm", f"{theirs}.bn{number}")
        self.projection(f"{ours}/gate/squeeze", f"{theirs}.se.conv_reduce")
        self.projection(f"{ours}/gate/excite", f"{theirs}.se.conv_expand")

    def bifpn(self) -> None:
        self.adapter("bifpn/to_level_6", "fpn.resample.3")
        for depth, layer in enumerate(self.model.detector.bifpn.layers):
            for index, (node, wire) in enumerate(zip(layer.nodes, WIRING, strict=True)):
                ours = f"bifpn/layers/{depth}/nodes/{index}"
                theirs = f"fpn.cell.{depth}.fnode.{index}"
                for slot, adapter in enumerate(node.adapters):
                    if adapter:
                        self.adapter(
                            f"{ours}/adapters/{slot}", f"{theirs}.combine.resample.{wire[slot]}"
                        )
                if self.architecture.weighted_fusion:
                    self.ours[f"{ours}/weights"] = self.take(f"{theirs}.combine.edge_weights")
                bias = self.separable(f"{ours}/mix/convolution", f"{theirs}.after_combine.conv")
                self.norm(f"{ours}/mix/norm", f"{theirs}.after_combine.conv.bn", bias)

    def head(self, ours: str, theirs: str) -> None:
        for depth in range(self.architecture.head_layers):
            layer = f"{ours}/tower/layers/{depth}"
            bias = self.separable(f"{layer}/convolution", f"{theirs}.conv_rep.{depth}")
            for level in range(len(STRIDES)):
                self.norm(f"{layer}/norms/{level}", f"{theirs}.bn_rep.{depth}.{level}.bn", bias)
        self.depthwise(f"{ours}/tower/last", f"{theirs}.predict.conv_dw")
        self.projection(f"{ours}/output", f"{theirs}.predict.conv_pw", (ANCHORS_PER_CELL, -1))
