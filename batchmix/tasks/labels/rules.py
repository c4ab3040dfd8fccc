"""From the rows of some fits to labels: low or high, or one of several components."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Bytes, Floats, Ids, Matrix
from batchmix_kernels.inference import component_labels, posterior
from batchmix_kernels.summary.transforms import TRANSFORMS, Scale

from ...columnar.arrow import floats_of, from_numpy
from ...columnar.keys import KeyIndex
from ...spec.results import COFACTOR, COMPONENT, PARAMETERS, TRANSFORM

Labels = tuple[Floats, Bytes]


def scales_of(fits: pa.RecordBatch) -> tuple[list[Scale], Ids]:
    """The distinct scales of some fits, and which of them each has."""
    present = [name for name in (TRANSFORM, COFACTOR) if name in fits.schema.names]
    if not present or not len(fits):
        return [Scale()], np.zeros(len(fits), np.int32)
    index = KeyIndex(fits.select(present).schema)
    which = index.add(fits.select(present).columns)
    scales = []
    for row in index.keys().to_pylist():
        transform, cofactor = row.get(TRANSFORM) or None, row.get(COFACTOR)
        if transform is not None and transform not in TRANSFORMS:
            raise ValueError(f"the fits have the unknown transform {transform!r:.60}")
        scales.append(Scale(transform, cofactor if cofactor and cofactor > 0 else 1.0))
    return scales, which


class Rules:
    """Labels values as low or high, each by its own fit on that fit's own scale."""

    needs: ClassVar[tuple[str, ...]] = (*PARAMETERS, "threshold")
    gives: ClassVar = pa.schema([("p_high", pa.float64()), ("is_high", pa.bool_())])

    def __init__(self, fits: pa.RecordBatch, parameters: Matrix | None = None) -> None:
        """`parameters` are the columns in `needs`: for each fit, or each of its components."""
        self.scales, self.scale_of = scales_of(fits)
        self._rules = self._prepared(self.parameters_in(fits) if parameters is None else parameters)

    @classmethod
    def parameters_in(cls, fits: pa.RecordBatch) -> Matrix:
        return np.column_stack([floats_of(fits.column(name)) for name in cls.needs])

    def _prepared(self, parameters: Matrix) -> Matrix:
        mixtures, cuts = parameters[:, :-1].copy(), parameters[:, -1].copy()
        moved = self._on_fit_scale(np.arange(len(cuts), dtype=np.int32), cuts)
        return posterior.labelling_rules(mixtures, cuts, moved)

    def _on_fit_scale(self, ids: Ids, values: Floats) -> Floats:
        if len(self.scales) == 1:
            return self.scales[0].forward(values)
        moved, which = np.empty(len(values)), self.scale_of[ids]
        for index, scale in enumerate(self.scales):
            moved[which == index] = scale.forward(values[which == index])
        return moved

    def label(self, ids: Ids, values: Floats) -> Labels:
        return posterior.label(self._rules, ids, values, self._on_fit_scale(ids, values))

    @classmethod
    def columns(cls, labels: Labels) -> list[pa.Array]:
        labelled = labels[1] != posterior.UNLABELLED
        return [from_numpy(labels[0], labelled), from_numpy(labels[1] == posterior.HIGH, labelled)]


class ComponentRules(Rules):
    needs = ("weight", "mean", "std", "upper")
    gives: ClassVar = pa.schema([(COMPONENT, pa.int64()), ("p_component", pa.float64())])

    def _prepared(self, parameters: Matrix) -> Matrix:
        return component_labels.labelling_rules(parameters)

    def label(self, ids: Ids, values: Floats) -> Labels:
        return component_labels.label(self._rules, ids, values, self._on_fit_scale(ids, values))

    @classmethod
    def columns(cls, labels: Labels) -> list[pa.Array]:
        labelled = labels[1] != posterior.UNLABELLED
        return [from_numpy(labels[1].astype(np.int64), labelled), from_numpy(labels[0], labelled)]


def kind_of(fits: Sequence[str]) -> type[Rules]:
    """By the names of the fits' columns."""
    return ComponentRules if {"upper", "components", COMPONENT}.issubset(fits) else Rules


def first_labels(labels: Sequence[Labels]) -> Labels:
    """Each row's from the first of the labellings that has one."""
    probabilities, classes = labels[0]
    for other_probabilities, other_classes in labels[1:]:
        missing = classes == posterior.UNLABELLED
        probabilities = np.where(missing, other_probabilities, probabilities)
        classes = np.where(missing, other_classes, classes)
    return probabilities, classes
