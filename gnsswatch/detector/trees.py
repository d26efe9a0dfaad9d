"""XGBoost's trees as flat arrays that numba walks. XGBoost itself is not imported."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gnsswatch.core.arrays import Floats, Floats32, Integers, Record, Records
from gnsswatch.core.errors import InputError
from gnsswatch.core.jit import inlined, kernel, step

# A walk has no branches: it goes to `left`, or to the node after it. A leaf leads back to itself.
# Inputs and thresholds are compared as keys, which are integers in the same order as the floats.
# Each input is there twice, with a missing value once below and once above every threshold.
_NODE = np.dtype([("input", "u4"), ("threshold", "u4"), ("left", "u4"), ("value", "f4")])
# The value of a node that splits is the mean of its leaves over the training rows.
_LEAF_KEY = 2**32 - 1
_MISSING_KEYS = (0, _LEAF_KEY - 1)
# Trees that a row walks together, so that their loads overlap. More would not fit in registers.
_GROUP_TREES = 12
_GROUP = np.dtype([("roots", "u4", _GROUP_TREES), ("depth", "u4"), ("output", "u4")])
_BATCH_ROWS = 32
_MAX_DEPTH = 256

_Keys = NDArray[np.uint32]
_Places = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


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
    groups: Records
    base_margins: Floats32

    @property
    def class_count(self) -> int:
        return max(len(self.base_margins), 2)

    def margins(self, features: NDArray[np.floating]) -> Floats32:
        """(row, feature) to (row, class), as XGBoost's `output_margin`. NaN is a missing value."""
        rows = self._checked(features)
        margins = np.empty((len(rows), len(self.base_margins)), np.float32)
        _fill_margins(self.nodes, self.groups, self.base_margins, rows, margins)
        return margins

    def probabilities(self, features: NDArray[np.floating]) -> Floats32:
        """(row, class). A two-class model has one margin, and gives two columns."""
        margins = self.margins(features)
        chances = np.empty((len(margins), self.class_count), np.float32)
        _fill_chances(margins, chances)
        return chances

    def contributions(self, features: NDArray[np.floating]) -> Floats:
        """(row, class, feature): how far each feature's splits moved the margin, as `approx_contribs`."""
        rows = self._checked(features)
        keys = [np.where(np.isnan(rows), missing, _key(rows.view(np.int32))) for missing in _MISSING_KEYS]
        inputs = np.stack(keys, axis=-1).reshape(len(rows), -1)
        row, group, member = np.indices((len(rows), *self.groups["roots"].shape))
        moves = np.zeros((len(rows), len(self.base_margins), self.feature_count))
        node, output = self.nodes[self.groups["roots"][group, member]], self.groups["output"][group]
        for _ in range(self.groups["depth"].max()):
            child = self.nodes[node["left"] + (inputs[row, node["input"]] >= node["threshold"])]
            np.add.at(moves, (row, output, node["input"] // 2), child["value"] - node["value"])
            node = child
        return moves

    def _checked(self, features: NDArray[np.floating]) -> Floats32:
        if features.ndim != 2 or features.shape[1] != self.feature_count:
            raise InputError(f"The model takes rows of {self.feature_count} features, not {features.shape}.")
        return np.ascontiguousarray(features, np.float32)


def compile_trees(booster_json: bytes) -> CompiledTrees:
    """Compile a classifier that XGBoost saved as JSON. Raises `InputError`."""
    # To part the missing values from all others, XGBoost splits at an infinity, which JSON does not have.
    booster_json = booster_json.replace(b"Infinity", b"1E39")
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
        nodes=np.append(nodes, np.array([(0, _LEAF_KEY, len(nodes), 0.0)], _NODE)),
        groups=_grouped(depths, outputs, spare_root=len(nodes)),
        base_margins=base_margins,
    )


def _grouped(depths: Integers, outputs: Integers, spare_root: int) -> Records:
    """The trees of a group add to one margin. A leaf that adds nothing, `spare_root`, fills it up."""
    groups = []
    for output in set(outputs.tolist()):
        trees = np.flatnonzero(outputs == output)
        for members in np.split(trees, range(_GROUP_TREES, len(trees), _GROUP_TREES)):
            roots = [*members, *[spare_root] * (_GROUP_TREES - len(members))]
            groups.append((roots, depths[members].max(), output))
    return np.array(groups, _GROUP)


def _base_margins(learner: _Learner) -> Floats32:
    parameters, objective = learner.learner_model_param, learner.objective.name
    scores = np.array(parameters.base_score.strip("[]").split(","), np.float32)
    if objective in ("multi:softprob", "multi:softmax"):
        return np.broadcast_to(scores, int(parameters.num_class)).copy()
    if objective == "binary:logistic" and scores.size == 1:
        return np.asarray(-np.log(1 / scores - 1), np.float32)
    raise ValueError(f"its objective is {objective}, not a classifier's")


def _lay_out(trees: list[_Tree], feature_count: int) -> tuple[Records, Integers]:
    """Number the nodes of all trees level by level, so that every pair of children is adjacent.

    A root then has the number of its tree.
    """
    sizes = np.array([len(tree.left_children) for tree in trees])
    names = ("left_children", "right_children", "split_indices", "default_left", "split_conditions")
    if sizes.min() == 0 or any(
        len(getattr(t, name)) != len(t.left_children) for t in trees for name in names
    ):
        raise ValueError("a tree is incomplete")
    left, right, feature, default_left, condition = (
        np.array([value for tree in trees for value in getattr(tree, name)]) for name in names
    )
    with np.errstate(over="ignore"):
        condition = condition.astype(np.float32)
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
            _LEAF_KEY,
            condition[level],
        )
        placed += level.size
        nodes["left"][splits] = placed + 2 * np.arange(parents.size)
        nodes["threshold"][splits] = _key(condition[parents].view(np.int32))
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
        levels[depth]["value"][levels[depth]["threshold"] != _LEAF_KEY] = np.average(values, 1, weights)
    return np.concatenate(levels), depths


@inlined
def _key(bits: Any) -> Any:
    """From the bits of a float32, or an array of them, read as int32. Both zeros get the same key."""
    sign = bits >> 31
    return (bits & 0x7FFFFFFF ^ sign) - sign + np.int64(2**31)


@step
def _fill_keys(row: Floats32, bits: NDArray[np.int32], keys: _Keys) -> None:
    for feature in range(row.size):
        key, is_missing = _key(bits[feature]), np.isnan(row[feature])
        keys[2 * feature] = _MISSING_KEYS[0] if is_missing else key
        keys[2 * feature + 1] = _MISSING_KEYS[1] if is_missing else key


@step
def _child(node: Record, keys: _Keys) -> np.uint64:
    return np.uint64(node.left + np.uint64(keys[node.input] >= node.threshold))


@step
def _four_roots(roots: _Keys) -> _Places:
    return np.uint64(roots[0]), np.uint64(roots[1]), np.uint64(roots[2]), np.uint64(roots[3])


@step
def _four_children(nodes: Records, places: _Places, keys: _Keys) -> _Places:
    a, b, c, d = places
    return _child(nodes[a], keys), _child(nodes[b], keys), _child(nodes[c], keys), _child(nodes[d], keys)


@step
def _with_leaves(margin: np.float32, nodes: Records, group: Record, keys: _Keys) -> np.float32:
    """The places are tuples, which unlike an array stay in registers."""
    a, b, c = _four_roots(group.roots), _four_roots(group.roots[4:]), _four_roots(group.roots[8:])
    for _ in range(group.depth):
        a, b, c = (
            _four_children(nodes, a, keys),
            _four_children(nodes, b, keys),
            _four_children(nodes, c, keys),
        )
    for place in a + b + c:
        margin += nodes[place].value
    return margin


@step
def _add_group(nodes: Records, group: Record, keys: _Keys, margins: Floats32) -> None:
    for row in range(len(margins)):
        margins[row, group.output] = _with_leaves(margins[row, group.output], nodes, group, keys[row])


@kernel
def _fill_margins(
    nodes: Records, groups: Records, base_margins: Floats32, rows: Floats32, margins: Floats32
) -> None:
    """A batch of rows walks one group after another, so that both stay in the cache."""
    keys, bits = np.empty((_BATCH_ROWS, 2 * rows.shape[1]), np.uint32), rows.view(np.int32)
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = margins[start : start + _BATCH_ROWS]
        for row in range(len(batch)):
            _fill_keys(rows[start + row], bits[start + row], keys[row])
            for output in range(base_margins.size):
                batch[row, output] = base_margins[output]
        for group in groups:
            _add_group(nodes, group, keys, batch)


@kernel
def _fill_chances(margins: Floats32, chances: Floats32) -> None:
    """The softmax. Where there is a class more than there are margins, the first has a margin of zero."""
    classes = chances.shape[1]
    unstated = classes - margins.shape[1]
    for row in range(len(chances)):
        highest, total = np.float32(-np.inf), np.float32(0)
        for n in range(classes):
            chances[row, n] = margins[row, n - unstated] if n >= unstated else 0
            highest = max(highest, chances[row, n])
        for n in range(classes):
            chances[row, n] = math.exp(chances[row, n] - highest)
            total += chances[row, n]
        for n in range(classes):
            chances[row, n] /= total
