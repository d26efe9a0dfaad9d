"""XGBoost's trees as flat arrays that numba walks. XGBoost itself is not imported."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Floats32, Integers, Records
from gnsswatch.core.errors import InputError
from gnsswatch.core.jit import kernel

# A walk has no branches: it goes to `left`, or to the node after it. A leaf leads back to itself.
# Each input is there twice, with a missing value once as minus and once as plus infinity.
_NODE = np.dtype([("input", "u4"), ("threshold", "f4"), ("left", "u4"), ("value", "f4")])
# The value of a node that splits is the mean of its leaves over the training rows.
_BATCH_ROWS = 64
_MAX_DEPTH = 256


class _Tree(msgspec.Struct):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    default_left: list[int]
    split_type: list[int]
    tree_param: dict[str, str]
    sum_hessian: list[float] = []


class _Model(msgspec.Struct):
    trees: list[_Tree]
    tree_info: list[int]


class _Booster(msgspec.Struct):
    name: str
    model: _Model | None = None


class _Objective(msgspec.Struct):
    name: str


class _Parameters(msgspec.Struct):
    base_score: str
    num_class: str
    num_feature: str


class _Learner(msgspec.Struct):
    gradient_booster: _Booster
    learner_model_param: _Parameters
    objective: _Objective


class _Document(msgspec.Struct):
    learner: _Learner


@dataclass(frozen=True, kw_only=True)
class CompiledTrees:
    feature_count: int
    nodes: Records
    """The roots come first, one for each tree."""
    depths: Integers
    outputs: Integers
    """Which margin each tree adds to."""
    base_margins: Floats32

    @property
    def class_count(self) -> int:
        return max(len(self.base_margins), 2)

    def margins(self, features: NDArray[np.floating]) -> Floats32:
        """(row, feature) to (row, class), as XGBoost's `output_margin`. NaN is a missing value."""
        rows = self._checked(features)
        margins = np.empty((len(rows), len(self.base_margins)), np.float32)
        _walk(self.nodes, self.depths, self.outputs, self.base_margins, rows, margins)
        return margins

    def probabilities(self, features: NDArray[np.floating]) -> Floats32:
        """(row, class). A two-class model has one margin, and gives two columns."""
        margins = self.margins(features)
        if margins.shape[1] == 1:
            margins = np.hstack([np.zeros_like(margins), margins])
        odds = np.exp(margins - margins.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def contributions(self, features: NDArray[np.floating]) -> Floats:
        """(row, class, feature): how far each feature's splits moved the margin, as `approx_contribs`."""
        rows = self._checked(features)
        inputs = np.stack([np.where(np.isnan(rows), missing, rows) for missing in (-np.inf, np.inf)], axis=-1)
        inputs = inputs.reshape(len(rows), -1)
        row, tree = np.indices((len(rows), len(self.depths)))
        moves = np.zeros((len(rows), len(self.base_margins), self.feature_count))
        node = self.nodes[tree]
        for _ in range(self.depths.max()):
            child = self.nodes[node["left"] + (inputs[row, node["input"]] >= node["threshold"])]
            np.add.at(moves, (row, self.outputs[tree], node["input"] // 2), child["value"] - node["value"])
            node = child
        return moves

    def _checked(self, features: NDArray[np.floating]) -> Floats32:
        if features.ndim != 2 or features.shape[1] != self.feature_count:
            raise InputError(f"The model takes rows of {self.feature_count} features, not {features.shape}.")
        return np.ascontiguousarray(features, np.float32)


def compile_trees(booster_json: bytes) -> CompiledTrees:
    """Compile a classifier that XGBoost saved as JSON. Raises `InputError`."""
    try:
        return _compile(msgspec.json.decode(booster_json, type=_Document).learner)
    except (msgspec.DecodeError, ValueError, OverflowError) as error:
        raise InputError(f"the booster cannot be compiled: {error}.") from None


def _compile(learner: _Learner) -> CompiledTrees:
    model, feature_count = learner.gradient_booster.model, int(learner.learner_model_param.num_feature)
    if learner.gradient_booster.name != "gbtree" or model is None or not model.trees:
        raise ValueError("it is not a gbtree with trees in it")
    if any(
        any(tree.split_type) or int(tree.tree_param.get("size_leaf_vector", 1)) > 1 for tree in model.trees
    ):
        raise ValueError("it has categorical splits or vector leaves")
    base_margins, outputs = _base_margins(learner), np.array(model.tree_info, np.int64)
    if len(outputs) != len(model.trees) or outputs.min() < 0 or outputs.max() >= len(base_margins):
        raise ValueError("its trees do not match its classes")
    nodes, depths = _lay_out(model.trees, feature_count)
    return CompiledTrees(
        feature_count=feature_count,
        nodes=nodes,
        depths=depths,
        outputs=outputs,
        base_margins=base_margins,
    )


def _base_margins(learner: _Learner) -> Floats32:
    parameters, objective = learner.learner_model_param, learner.objective.name
    scores = np.array(parameters.base_score.strip("[]").split(","), np.float32)
    if objective in ("multi:softprob", "multi:softmax"):
        return np.broadcast_to(scores, int(parameters.num_class)).copy()
    if objective == "binary:logistic" and scores.size == 1:
        return np.asarray(-np.log(1 / scores - 1), np.float32)
    raise ValueError(f"its objective is {objective}, not a classifier's")


def _lay_out(trees: list[_Tree], feature_count: int) -> tuple[Records, Integers]:
    """Number the nodes of all trees level by level, so that every pair of children is adjacent."""
    sizes = np.array([len(tree.left_children) for tree in trees])
    names = ("left_children", "right_children", "split_indices", "default_left", "split_conditions")
    if sizes.min() == 0 or any(
        len(getattr(t, name)) != len(t.left_children) for t in trees for name in names
    ):
        raise ValueError("a tree is incomplete")
    left, right, feature, default_left, condition = (
        np.array([value for tree in trees for value in getattr(tree, name)]) for name in names
    )
    owner, first = np.repeat(np.arange(len(trees)), sizes), np.cumsum(sizes) - sizes

    cover = np.array([value for t in trees for value in t.sum_hessian or [1.0] * len(t.left_children)])
    if len(cover) != len(left):
        raise ValueError("a tree is incomplete")

    levels: list[Records] = []
    covers: list[Floats] = []
    depths, level, placed = np.zeros(len(trees), np.int64), first, 0
    while level.size:
        splits = left[level] >= 0
        parents = level[splits]
        children = np.stack([left[parents], right[parents]], axis=1)
        is_sound = (children > 0) & (children < sizes[owner[parents], None])
        is_sound &= ((feature[parents] >= 0) & (feature[parents] < feature_count))[:, None]
        if not is_sound.all() or placed + level.size > len(left) or len(levels) > _MAX_DEPTH:
            raise ValueError("a tree points outside itself or its features, or is too deep")
        nodes = np.zeros(level.size, _NODE)
        nodes["left"], nodes["threshold"], nodes["value"] = (
            placed + np.arange(level.size),
            np.nan,
            condition[level],
        )
        placed += level.size
        nodes["left"][splits] = placed + 2 * np.arange(parents.size)
        nodes["threshold"][splits] = condition[parents]
        nodes["input"][splits] = 2 * feature[parents] + (default_left[parents] == 0)
        levels.append(nodes)
        covers.append(cover[level])
        depths[owner[parents]] = len(levels)
        level = (children + first[owner[parents], None]).ravel()
    for depth in reversed(range(len(levels) - 1)):
        values, weights = (
            levels[depth + 1]["value"].reshape(-1, 2),
            covers[depth + 1].reshape(-1, 2).clip(1e-30),
        )
        levels[depth]["value"][~np.isnan(levels[depth]["threshold"])] = np.average(values, 1, weights)
    return np.concatenate(levels), depths


@kernel
def _walk(
    nodes: Records,
    depths: Integers,
    outputs: Integers,
    base_margins: Floats32,
    rows: Floats32,
    margins: Floats32,
) -> None:
    """A batch of rows takes each step together, so that the processor overlaps their loads."""
    inputs = np.empty((_BATCH_ROWS, 2 * rows.shape[1]), np.float32)
    places = np.empty(_BATCH_ROWS, np.uint32)
    sums = np.empty((base_margins.size, _BATCH_ROWS), np.float32)
    for start in range(0, len(rows), _BATCH_ROWS):
        count = min(_BATCH_ROWS, len(rows) - start)
        for row in range(count):
            for feature in range(rows.shape[1]):
                value = rows[start + row, feature]
                inputs[row, 2 * feature] = -np.inf if np.isnan(value) else value
                inputs[row, 2 * feature + 1] = np.inf if np.isnan(value) else value
            for output in range(base_margins.size):
                sums[output, row] = base_margins[output]
        for tree in range(depths.size):
            root, total = nodes[tree], sums[outputs[tree]]
            for row in range(count):
                places[row] = root.left + (inputs[row, root.input] >= root.threshold)
            for _ in range(depths[tree] - 1):
                for row in range(count):
                    node = nodes[places[row]]
                    places[row] = node.left + (inputs[row, node.input] >= node.threshold)
            for row in range(count):
                total[row] += nodes[places[row]].value
        for row in range(count):
            for output in range(base_margins.size):
                margins[start + row, output] = sums[output, row]
