"""AnnData, columns of lists, and labels for arrays."""

import pickle

import anndata
import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import batchmix as bm

from .support import assert_same, mixture


@pytest.fixture(params=[np.asarray, sparse.csr_matrix, sparse.csc_array])
def cells(request, random):
    x = mixture(random, (900, 4), means=(3, 9)) * (random.random((900, 4)) < [1, 1, 0.6, 0])
    obs = pd.DataFrame(
        {
            "sample": pd.Categorical(random.choice(["b", "a"], 900), ["b", "a"], True),
            "n": random.integers(2, size=900),
        },
        index=map(str, range(900)),
    )
    return anndata.AnnData(
        request.param(x),
        obs,
        pd.DataFrame(index=["CD3", "CD19", "status", "off"]),
        layers={"twice": request.param(2 * x)},
    )


def long_form(cells):
    return cells.obs.join(cells.to_df())


def test_an_anndata_fits_like_its_table(cells):
    names, by = list(cells.var_names), ["sample", "n"]
    fits, expected = bm.fit(cells, by=by), bm.fit(long_form(cells), names, by)
    assert fits["variable"].tolist() == names * 4
    pd.testing.assert_frame_equal(
        fits.sort_values(["sample", "n_key", "variable"], ignore_index=True), expected, rtol=1e-5
    )
    one = bm.fit(cells, "CD3", layer="twice", filter=[("sample", "=", "a")])
    assert one["mean"].tolist() == pytest.approx(
        [2 * long_form(cells).query("sample == 'a'")["CD3"].mean()]
    )
    assert len(bm.plot(cells, fits, "CD3", by).axes) == 4
    with pytest.raises(TypeError, match="pass an AnnData to fit"):
        bm.fit_array(cells)


def test_an_anndata_is_labelled_like_its_table(cells):
    fits = bm.fit(cells, by="sample")
    labelled, expected = (
        bm.predict(cells, fits, by="sample"),
        bm.predict(long_form(cells), fits, list(cells.var_names), "sample"),
    )
    pd.testing.assert_frame_equal(labelled.obs, cells.obs)
    for name in cells.var_names:
        assert (
            labelled.to_df("is_high")[name] == expected[f"{name}_is_high"].astype("Int8").fillna(-1)
        ).all()
        np.testing.assert_allclose(
            labelled.to_df("p_high")[name], expected[f"{name}_p_high"], atol=1e-6
        )
    assert set(bm.predict(cells, bm.fit(cells, components=2)).layers) == {
        "component",
        "p_component",
    }


def test_columns_of_lists(random):
    lists = [list(mixture(random, 80)), None, [], [1.0, None] * 20]
    expected = bm.fit_array(np.array([*lists[0], *lists[3]], float), offsets=[0, 80, 80, 80, 120])
    column = pa.array([[9.0], *lists])[1:]
    for x in column, pa.chunked_array([column[:1], column[1:]]), pl.Series(lists):
        assert_same(bm.fit_array(x), expected)
    assert len(bm.predict_array(column, expected).is_high) == 120


@pytest.mark.parametrize("layout", ["rows", "columns", "sparse", "ragged"])
def test_predict_array_labels_like_predict(random, layout):
    x = np.vstack([mixture(random, (2, 200)), random.normal(size=200)])
    x[0, 0], fits = np.nan, bm.fit_array(x)
    rows = pa.table({"k": np.repeat(range(3), 200), "v": x.ravel()})
    expected = bm.predict(rows, fits.append_column("k", [[0, 1, 2]]), "v", "k")
    given, options = {
        "rows": (x, {}),
        "columns": (x.T, {"axis": 0}),
        "sparse": (sparse.csc_array(x), {}),
        "ragged": (x.ravel(), {"offsets": [0, 200, 400, 600]}),
    }[layout]
    for name, found in bm.predict_array(given, fits, **options)._asdict().items():
        assert found.shape == given.shape
        assert (found.T if layout == "columns" else found).ravel().tolist() == expected[
            name
        ].to_pylist()
    with pytest.raises(ValueError, match="x has 3 groups"):
        bm.predict_array(given, fits[:2], **options)


def test_masks_in_a_list_and_the_size_of_a_pickle(random):
    masked = np.ma.masked_greater(random.normal(size=50), 0)
    assert bm.fit_array([masked, masked])["n"].to_pylist() == [masked.count()] * 2
    fits = bm.fit_array(random.normal(size=(2000, 12)))
    assert len(pickle.dumps(fits)) < 1.2 * fits.nbytes


def test_masked_and_dask_matrices_are_fitted_as_their_values(random):
    x, is_masked = mixture(random, (300, 3)), random.random((300, 3)) < 0.2
    masked = np.ma.masked_array(np.where(is_masked, 1e6, x), is_masked)
    blocks = dask.array.from_array(x, (100, 3)).map_blocks(sparse.csr_matrix)
    for pair in (masked, masked.filled(np.nan)), (blocks, x):
        pd.testing.assert_frame_equal(*(bm.fit(anndata.AnnData(one)) for one in pair))


def test_sorted_fits_label_their_own_groups_or_none(random):
    x = mixture(random, (5, 200)) - 100 * np.arange(5)[:, None]
    fits = bm.fit_array(x)
    for moved in fits.sort_by("mean"), fits.to_pandas().sort_values("mean"):
        with pytest.raises(ValueError, match="no longer in the order"):
            bm.predict_array(x, moved)
    indexed = fits.append_column("index", [np.arange(5)]).sort_by("mean")
    assert (bm.predict_array(x, indexed).is_high == bm.predict_array(x, fits).is_high).all()
