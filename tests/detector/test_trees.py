import json

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from support import Watched, scenario

from gnsswatch import InputError
from gnsswatch.core.records import OBSERVABLE_NAMES
from gnsswatch.detector.model import CLASS_NAMES, SHIPPED_MODEL, ChannelModel
from gnsswatch.detector.trees import compile_trees
from gnsswatch.features.names import FIELD_NAMES
from gnsswatch.features.pir import PIR_NAMES
from gnsswatch.store.model_folder import BOOSTER, KINDS, ModelCard, write_model_folder


def holed(rng, rows, columns):
    """Coarse, so that many values fall exactly on a threshold."""
    values = rng.normal(size=(rows, columns)).round(1).astype(np.float32)
    values[rng.random(values.shape) < 0.2] = np.nan
    return values


def fitted(parameters, columns=7, rounds=25):
    features = holed(np.random.default_rng(0), 3000, columns)
    score = np.nan_to_num(features, nan=1.5) @ np.linspace(-1, 1, columns) + np.isnan(features[:, 2])
    labels = np.digitize(score, [0.5, 1.5, 3][: parameters.get("num_class", 2) - 1])
    return xgboost.train({"nthread": 1} | parameters, xgboost.DMatrix(features, labels), rounds)


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "multi:softprob", "num_class": 4, "max_depth": 6},
        {"objective": "multi:softprob", "num_class": 3, "max_depth": 14, "gamma": 1, "tree_method": "exact"},
        {
            "objective": "multi:softprob",
            "num_class": 4,
            "num_parallel_tree": 3,
            "subsample": 0.5,
            "base_score": 0.2,
        },
        {"objective": "multi:softprob", "num_class": 4, "gamma": 1e9},
        {"objective": "binary:logistic", "grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
    ],
    ids=str,
)
def test_equals_xgboost_with_missing_values(parameters):
    booster = fitted(parameters)
    trees, rows = compile_trees(bytes(booster.save_raw("json"))), holed(np.random.default_rng(1), 1001, 7)
    theirs = booster.inplace_predict(rows, predict_type="margin").reshape(len(rows), -1)
    assert_allclose(trees.margins(rows), theirs, atol=1e-5, rtol=0)
    assert_allclose(
        trees.probabilities(rows)[:, -1],
        booster.inplace_predict(rows).reshape(len(rows), -1)[:, -1],
        atol=1e-5,
    )
    assert trees.margins(rows[:0]).shape == (0, theirs.shape[1])


def test_zeros_of_either_sign_and_extreme_values_go_as_in_xgboost():
    booster = fitted({"objective": "binary:logistic"})
    limits = np.finfo(np.float32)
    sizes = np.array([0, limits.smallest_subnormal, 0.1, limits.max, np.inf, np.nan], np.float32)
    rows = np.random.default_rng(1).choice(np.concatenate([sizes, -sizes]), (1000, 7))
    theirs = booster.inplace_predict(rows, predict_type="margin")
    assert_allclose(compile_trees(bytes(booster.save_raw("json"))).margins(rows)[:, 0], theirs, atol=1e-5)


@pytest.mark.parametrize("threshold", [-np.inf, np.inf])
def test_a_split_at_an_infinity_goes_as_in_xgboost(threshold):
    model = json.loads(fitted({"objective": "binary:logistic"}).save_raw("json"))
    for tree in model["learner"]["gradient_booster"]["model"]["trees"][::2]:
        tree["split_conditions"][0] = threshold
    content, rows = json.dumps(model).encode(), holed(np.random.default_rng(1), 200, 7)
    rows[:20], rows[20:40] = -np.inf, np.inf
    theirs = xgboost.Booster(model_file=bytearray(content)).inplace_predict(rows, predict_type="margin")
    assert_allclose(compile_trees(content).margins(rows)[:, 0], theirs, atol=1e-5)


@pytest.mark.parametrize(
    "parameters", [{"objective": "binary:logistic"}, {"objective": "multi:softprob", "num_class": 4}], ids=str
)
def test_contributions_equal_xgboosts(parameters):
    booster, rows = fitted(parameters), holed(np.random.default_rng(1), 50, 7)
    ours = compile_trees(bytes(booster.save_raw("json"))).contributions(rows)
    theirs = booster.predict(xgboost.DMatrix(rows), pred_contribs=True, approx_contribs=True)
    assert_allclose(ours, theirs.reshape(len(rows), -1, 8)[..., :-1], atol=1e-4)


def test_the_shipped_model_in_the_pipeline_equals_xgboost():
    watched = Watched(scenario(10, attack={"start_s": 6, "push_mps": 10}))
    rows, names = watched.rows.dropna(subset="p_authentic"), list(ChannelModel().card.features)
    falseness, kinds = (xgboost.Booster(model_file=SHIPPED_MODEL / name) for name in (BOOSTER, KINDS))
    false = falseness.inplace_predict(rows[names].to_numpy())
    ours = rows[[f"p_{name}" for name in CLASS_NAMES]].to_numpy()
    assert_allclose(ours[:, 0], 1 - false, atol=1e-5)
    assert_allclose(ours.sum(axis=1), 1, atol=1e-5)
    theirs = false[:, None] * kinds.inplace_predict(rows[names].to_numpy())
    assert_allclose(ours[false > 0.1, 1:], theirs[false > 0.1], atol=1e-5)

    (alarm,) = watched.alarms
    doubted = xgboost.DMatrix(rows[(rows.t_s == alarm.t_s) & rows.PRN.isin(alarm.prns)][names].to_numpy())
    moves = falseness.predict(doubted, pred_contribs=True, approx_contribs=True).mean(axis=0)[:-1]
    leading = {names[place]: moves[place] for place in np.argsort(-moves)[:3]}
    assert alarm.contributions == pytest.approx(leading, abs=0.01)


def test_every_feature_that_a_released_model_may_name_is_computed():
    own = (
        "cn0_dbhz phase_jitter_change_db asymmetry_sigmas width_sigmas quadrature_sigmas second_peak_level_db"
    )
    shared = "low_level_change_db level_spread_db second_peak_share power_share"
    thirds = ("level_change_db", "ripple_db", "distortion_sigmas")
    medians = (*thirds, "range_rate_error_mps", "code_carrier_walk_m")
    names = {*own.split(), *medians, *(f"sky_{name}" for name in (*medians, *shared.split()))}
    assert names | {f"sky_third_{name}" for name in thirds} <= set(FIELD_NAMES)


def test_a_model_on_the_paper_features_runs_in_the_pipeline(tmp_path):
    names = (*PIR_NAMES, *OBSERVABLE_NAMES)
    booster = fitted({"objective": "multi:softprob", "num_class": 4}, columns=len(names))
    card = ModelCard(name="paper", version="1", features=names, classes=CLASS_NAMES, pir_window_epochs=5)
    write_model_folder(tmp_path, card, {BOOSTER: bytes(booster.save_raw("json"))})
    rows = Watched(scenario(1), model=tmp_path).rows.dropna(subset="p_authentic")
    assert_allclose(rows.p_simplistic, booster.inplace_predict(rows[list(names)].to_numpy())[:, 1], atol=1e-5)
    assert rows[rows.res_CN0_slope.notna()].lock_epochs.min() == 5


@pytest.mark.parametrize(
    ("name", "value"), [("left_children", 10**6), ("right_children", 0), ("split_indices", 7)]
)
def test_a_damaged_tree_is_refused(name, value):
    document = json.loads(fitted({"objective": "binary:logistic"}, rounds=2).save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][1][name][0] = value
    with pytest.raises(InputError, match="points outside"):
        compile_trees(json.dumps(document).encode())


def test_other_things_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a classifier"):
        compile_trees(bytes(fitted({"objective": "reg:squarederror"}, rounds=1).save_raw("json")))
    with pytest.raises(InputError, match="cannot be compiled"):
        compile_trees(b"\x80\x04 not JSON")
    files = {BOOSTER: (SHIPPED_MODEL / BOOSTER).read_bytes()}
    write_model_folder(tmp_path, ChannelModel().card, files)
    with pytest.raises(InputError, match=KINDS):
        ChannelModel(tmp_path)
    write_model_folder(
        tmp_path, ModelCard(name="m", version="1", features=("AGC",), classes=CLASS_NAMES), files
    )
    with pytest.raises(InputError, match="needs AGC"):
        ChannelModel(tmp_path)
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        ChannelModel(tmp_path)
