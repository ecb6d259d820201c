"""Ordinary tables become numbers, and a stored encoder reads new tables in the same way."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import needs_workbooks, ring

from fastppr import reading

TABLE = """\
node,age,city,member,joined,bio,vector,email
a,20,Paris,yes,1970-01-02,"Cats, and dogs","[1, 2, 3]",p
b,,paris,no,1970-01-04,"likes cats

#cats
","[4, 5, 6]",q
c,40,Oslo,TRUE,,dogs only,,r
d,90,,no,1970-01-10 12:00,none of these,"[0, 0, 9]",s
"""
NAMES = (
    "age, age is empty, city=, city=oslo, city=paris, member, joined, joined is empty, bio=cats, "
    "bio=dogs, vector[0], vector[1], vector[2], vector is empty, has no row"
)


def columns_of(graph):
    values = sp.csr_array(graph.features).toarray().T.round(3).tolist()
    return dict(zip(graph.feature_names, values, strict=True))


def predict(encoder, edges, features, **options):
    stored = reading.Encoder.from_state(json.loads(json.dumps(encoder.state(), allow_nan=False)))
    return reading.join({"edges": edges, "features": features}, reading.Options(**options), stored)


def test_each_kind_of_column_gives_its_numbers(load):
    graph = load(ring("abcde"), features=TABLE)
    half = pytest.approx(0.707, abs=1e-3)
    assert list(columns_of(graph)) == NAMES.split(", ")
    assert list(columns_of(graph).values()) == [
        [20, 40, 40, 90, 40],
        [0, 1, 0, 0, 1],
        [0, 0, 0, 1, 1],
        [0, 0, 1, 0, 0],
        [1, 1, 0, 0, 0],
        [1, 0, 1, 0, 0.5],
        [1, 3, 3, 9.5, 3],
        [0, 0, 1, 0, 1],
        [half, 1, 0, 0, 0],
        [half, 0, 1, 0, 0],
        [1, 4, 1, 0, 1],
        [2, 5, 2, 0, 2],
        [3, 6, 6, 9, 6],
        [0, 0, 1, 0, 1],
        [0, 0, 0, 0, 1],
    ]
    assert graph.features.dtype == np.float32
    assert np.flatnonzero(graph.encoder.measured).tolist() == [0, 5, 6, 10, 11, 12]
    notes = "\n".join(graph.notes)
    for line in (
        "'age' as numbers, with the median in empty cells",
        "'city' as 3 categories",
        "'member' as booleans",
        "'joined' as dates",
        "'bio' as text, with 2 words",
        "'vector' as lists of 3 numbers",
        "left out 'email'",
        "without a row get empty cells: 'e' (1 in all)",
    ):
        assert line in notes


@pytest.mark.parametrize("form", ["frame", "parquet", pytest.param("xlsx", marks=needs_workbooks)])
def test_typed_frames_parquet_and_workbooks_agree_with_text(load, tmp_path, form):
    expected = columns_of(load(ring("abcde"), features=TABLE))
    frame = pd.read_csv(tmp_path / "features.csv")[::-1]
    frame["joined"] = pd.to_datetime(frame.joined, format="ISO8601")
    frame["member"] = frame.member != "no"
    frame.to_excel(tmp_path / "x.xlsx", index=False)
    frame["city"] = frame.city.astype("category")
    frame["vector"] = [
        np.array(json.loads(v)) if isinstance(v, str) else None for v in frame.vector
    ]
    frame.to_parquet(tmp_path / "x.parquet")
    features = frame if form == "frame" else tmp_path / f"x.{form}"
    assert columns_of(load(ring("abcde"), features=features)) == expected


def test_a_stored_encoder_repeats_training_and_learns_nothing_from_new_rows(load, tmp_path):
    trained = load(ring("abcde"), features=TABLE)
    again = predict(trained.encoder, tmp_path / "edges.csv", tmp_path / "features.csv")
    assert columns_of(again) == columns_of(trained)
    new = {"bio": ["dogs, birds"], "CITY": ["Rome"], "member": [None], "age": [None], "x": [1]}
    new |= {"node": ["z"], "joined": ["31/01/1970"], "vector": [None]}
    row = predict(trained.encoder, [("z", "z")], pd.DataFrame(new)).features.toarray()[0]
    assert row.tolist() == [40, 1, 0, 0, 0, 0.5, 30, 0, 0, 1, 1, 2, 6, 1, 0]


def test_a_model_of_plain_numbers_takes_them_by_name_or_by_position():
    named, plain = reading.Encoder.of_numbers(2, ["u", "v"]), reading.Encoder.of_numbers(2)
    frame, edges = pd.DataFrame({"node": [0, 1], "v": [3, 4], "u": [1, 2]}), [(0, 1)]
    assert predict(named, edges, frame).features.tolist() == [[1, 3], [2, 4]]
    assert predict(plain, edges, frame).features.tolist() == [[3, 1], [4, 2]]
    assert predict(named, edges, np.eye(2), no_header="features").features.trace() == 2
    for encoder, features, message in (
        (named, frame.drop(columns="u"), "no column 'u'"),
        (named, np.eye(2), "no_header='features'"),
        (named, None, "pass features="),
        (named, frame.assign(u=[1, None]), "node '1' has a missing"),
        (named, frame.assign(u=["1", "two"]), "'two' in column 'u' is not a number"),
        (plain, frame.assign(w=1), "2 features, but 3 were read"),
        (plain, np.ones((2, 3)), "2 features, but 3 were read"),
    ):
        with pytest.raises(ValueError, match=message):
            predict(encoder, edges, features)


def test_a_damaged_state_is_refused():
    state = reading.Encoder.of_numbers(1, ["u"]).state()
    for change in ({"width": 2}, {"columns": [{"name": "u", "kind": "code"}]}):
        with pytest.raises(ValueError, match="do not fit"):
            reading.Encoder.from_state(state | change)


@pytest.mark.parametrize(
    "dates",
    [
        ("1970-02-01", "1970-01-13"),
        ("01/02/1970", "13/01/1970"),
        ("2/1/1970", "1/13/1970"),
        ("01.02.1970", "13.01.1970"),
        ("2/1/70", "1/13/70"),
        ("2/1/1970 12:00 AM", "1/13/1970 12:00 AM"),
        ("01.02.1970 00:00", "13.01.1970 00:00"),
        ("1 Feb 1970", "13 Jan 1970"),
        ("February 1, 1970", "January 13, 1970"),
        ("1970-02-01T01:00:00+01:00", "1970-01-13T00:00:00Z"),
    ],
)
def test_dates_become_days(load, dates):
    graph = load([(0, 1)], features="id;when\n0;{}\n1;{}\n".format(*dates))
    assert graph.features.ravel().tolist() == [31, 12]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"] * 2, "line 2: .* the day or the month first"),
        (["2024-01-31", "2024-02-01", "2024-02-02", "soon"], "line 5: 'soon' .* not a date"),
        (["1", "2", "3", "#DIV/0!"], "line 5: '#DIV/0!' .* not a number"),
        (["", "", "", ""], "no columns of features .*; left out 'x'"),
    ],
)
def test_a_column_that_cannot_be_trusted_is_refused(load, cells, message):
    text = "id,x\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells))
    with pytest.raises(ValueError, match=message):
        load(ring(range(4)), features=text)


@pytest.mark.parametrize(
    "cells", [[[1.0, 2.0], [3.0, np.nan], [5.0, 4.0]], ["[1. 2.]", "[ 3. nan]", "[5, 4]"]]
)
def test_a_gap_in_a_list_gets_that_items_median(load, cells):
    found = columns_of(load(ring(range(3)), features=pd.DataFrame({"v": cells})))
    assert found == {"v[0]": [1, 3, 5], "v[1]": [2, 3, 4], "v is empty": [0, 1, 0]}


def test_lists_of_several_lengths_are_tags_if_whole_and_refused_if_not(load):
    tags = pd.DataFrame({"v": [[7], [7, 8], [8, 9, 7], [9]]})
    assert list(columns_of(load(ring(range(4)), features=tags))) == ["v=7", "v=8", "v=9"]
    with pytest.raises(ValueError, match=r"row 2: .* is not a list of 2 numbers"):
        load(ring(range(3)), features=pd.DataFrame({"v": [[0.5, 1], [0.25], [1, 2]]}))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("हिन्दी किताब", ["किताब", "हिन्दी"]),
        ("தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("كَتَبَ می\u200cروم", ["كَتَبَ", "می\u200cروم"]),
        ("Re\u0301sume\u0301, résumé!", ["résumé"]),
        ("한국 사람", ["사람", "한국"]),
        ("東京大学 tokyo猫", ["tokyo", "京大", "大学", "東京", "猫"]),
    ],
)
def test_words_are_whole_in_any_script(load, text, words):
    frame = pd.DataFrame({"id": range(4), "t": [f"{text} {at}" for at in range(4)]})
    assert list(load(ring(range(4)), features=frame).feature_names) == [f"t={w}" for w in words]


def test_a_day_beside_a_time_of_day_keeps_that_time(load):
    cells = [datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 3, 12)]
    assert columns_of(load([(0, 1)], features=pd.DataFrame({"t": cells}))) == {"t": [1, 2.5]}


def test_a_decimal_comma_holds_for_text_in_a_frame_too(load):
    frame = pd.DataFrame({"x": ["1.200", "950"]})
    assert columns_of(load([(0, 1)], features=frame, decimal="comma")) == {"x": [1200, 950]}


def test_a_table_without_a_header_is_read_again_with_the_same_columns_left_out(load, tmp_path):
    trained = load(
        ring(range(3)), features="0,5,UK,1,7\n1,6,UK,2,8\n2,7,UK,3,9\n", ignore_columns=4
    )
    again = predict(trained.encoder, tmp_path / "edges.csv", tmp_path / "features.csv")
    assert again.features.tolist() == [[5, 7], [6, 8], [7, 9]]
    (tmp_path / "wider.csv").write_text("0,1,5,UK,1,7\n1,1,6,UK,2,8\n")
    with pytest.raises(ValueError, match="2 features, but 5 were read"):
        predict(trained.encoder, [(0, 1)], tmp_path / "wider.csv")


def test_numbers_can_be_declared_categories(load):
    graph = load([(0, 1)], features="id,zip\n0,75001\n1,10115\n", category_columns="zip")
    assert columns_of(graph) == {"zip=10115": [0, 1], "zip=75001": [1, 0]}


def test_the_bins_periods_and_durations_of_pandas_are_read(load):
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 9, 9, np.nan], [0.5, 5.5, 9.5]),
            "month": pd.PeriodIndex(["2024-01", "2024-01", "2024-02", "2024-02"], freq="M"),
            "day": pd.period_range("1970-01-02", periods=4),
            "wait": pd.to_timedelta([1, 2, 4, 8], "h"),
        }
    )
    found = columns_of(load(ring(range(4)), features=frame))
    assert found["band=(5.5, 9.5]"] == [0, 1, 1, 0]
    assert found["month=2024-02"] == [0, 0, 1, 1]
    assert found["day"] == [1, 2, 3, 4]
    assert np.divide(found["wait"], found["wait"][0]) == pytest.approx([1, 2, 4, 8])


def test_a_repeated_row_counts_once(load):
    graph = load(ring("abc"), features="id,x\na,1\na,1\na,1\nb,5\nc,\n")
    assert columns_of(graph)["x"] == [1, 5, 3]


def test_the_manuals_example_runs():
    page, names = (Path(__file__).parents[2] / "docs/files.md").read_text("utf-8"), {}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert columns_of(names["graph"])["city=rome"] == [0, 1, 0]


def test_a_number_among_typed_dates_is_not_taken_for_one(load):
    cells = [*(datetime.date(2020, 1, day) for day in (1, 2, 3)), 5]
    with pytest.raises(ValueError, match=r"row 4: '5' .* is not a date"):
        load(ring(range(4)), features=pd.DataFrame({"t": cells}))
