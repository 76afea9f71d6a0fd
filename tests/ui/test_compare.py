"""What has changed between two versions."""

import base64
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from airflow_tfrecord import withdraw
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.ui.distributions import distributions_of
from airflow_tfrecord.ui.pictures import thumbnail
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")


def test_schema_counts_and_distributions_with_the_largest_drift_first(project, home):
    same = {"steady": [0, 1] * 50, "kind": list("aabb") * 25, "fare": range(100)}
    project.build(project.parquet(same | {"old": [1] * 100}))
    later = {"steady": [0, 1] * 100, "kind": list("abbb") * 50, "fare": range(1000, 1200), "new": ["x"] * 200}
    project.build(project.parquet(later))
    page = home().click("2.0.0", "What changed")
    assert page.texts("#schema tr:has(td)") == [
        "new absent text Added",
        "old int64 absent Removed, breaks readers",
    ]
    assert page.texts("#counts tr:has(td)") == ["train 100 200 +100% 1.000 in fare"]
    assert page.texts("article h3") == ["fare", "kind", "steady"]
    assert page.texts(".drift") == ["drift 1.000", "drift 0.250", "drift 0.000"]
    assert page.texts(f"{page.card('kind')} tr") == ["b 50 (50%) 150 (75%)", "a 50 (50%) 50 (25%)"]
    bars = page.texts(f"{page.card('fare')} g title")
    assert (bars[0], bars[-1]) == ("0 to 63: 64 (64%), now 0 (0%)", "1152 to 1215: 0 (0%), now 48 (24%)")
    assert page.texts(f"{page.card('fare')} text") == list(map(str, range(0, 1201, 200)))
    assert page.texts(f"{page.card('fare')} .scale span") == ["80%", "40%", "0"]


def test_any_two_versions_of_a_config_are_compared_from_the_list(shop, home):
    for version in ("1.0.0", "2.0.0", "10.0.0"):
        shop.add(version, config="eu")
    versions = home(shop.root).click("shop/eu")
    assert len(versions.html.find_all("a", string="What changed")) == 2
    assert versions.click("What changed").texts("h1 .badge") == ["2.0.0", "10.0.0"]
    page = versions.submit(before="10.0.0", after="1.0.0")
    assert page.texts("h1 .badge") == ["10.0.0", "1.0.0"]
    assert page.text("#schema") == "The same."
    for query in ("after=1.0.0", "after=9.9.9", "after=2.0.0&before=../../x"):
        assert " has no version " in page.go(f"?{query}", 404).text()


def test_versions_without_statistics_or_with_other_splits_are_compared_as_far_as_they_can_be(project, home):
    project.build(project.csv("x\n1\n"), statistics=False)
    project.build(splits={"test": project.csv("x\n1\n")})
    page = home().click("2.0.0", "What changed")
    assert page.texts("#counts tr:has(td)") == ["test 1 Added", "train 1 Removed"]
    assert "no statistics" in page.text("#features")


def test_histogram_has_a_scale_in_counts_and_an_axis(project, home):
    project.build(project.parquet({"year": [2013] * 1500 + [2014] * 500}))
    page = home().click("1.0.0")
    assert page.texts("article .scale span") == ["1,600", "800", "0"]
    assert page.texts("article text") == ["2013", "2014"]
    assert page.texts("article g title") == ["2013: 1,500 (75%)", "2014: 500 (25%)"]
    assert page.text("article p") == "2013 to 2014, mean 2013.2"


def feature_of(values):
    kind = "float32" if isinstance(values[0], float) else "int64"
    layout = Group({"x": Leaf(kind)})
    accumulator = SplitAccumulator(layout)
    accumulator.add({"x": pa.array(values, kind)}, len(values))
    return SplitAccumulator(layout).total([accumulator.saved()]).features["x"]


COLUMNS = st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1) | st.lists(
    st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1
)


@given(st.lists(COLUMNS, min_size=1, max_size=2))
def test_any_numbers_fit_one_chart_with_every_value_counted(columns):
    [found] = distributions_of(list(map(feature_of, columns)))
    assert [sum(counts) for counts in found.counts] == list(map(len, columns))
    chart = found.chart()
    assert 1 <= len(chart.bars) <= 32
    assert all(0 <= part.length <= 1 for _, parts in chart.bars for part in parts)
    assert chart.ticks
    assert all(0 <= tick.at <= 1 for tick in chart.ticks)


def test_what_drift_does_not_see_is_said(project, home):
    project.build(project.parquet({"x": [1] * 4, "kind": list("abab")}), features={"kind": "label"})
    project.build(
        project.parquet({"x": [1, None, None, None], "kind": [0, 1, 1, 1]}),
        features={"kind": "label"},
        schema_from=None,
    )
    page = home().click("2.0.0", "What changed")
    assert page.text("#counts td:last-child") == "0% to 75% in x"
    assert page.text(f"{page.card('kind')} .drift") == "not comparable"


def test_added_classes_are_told_from_renumbered_ones(project, home):
    for kinds, feature in (("bc", "label"), ("ab", "label"), ("ab", ["a", "b"])):
        project.build(project.parquet({"kind": list(kinds)}), features={"kind": feature})
    assert 'New classes in "kind", which 1.0.0 lacks: "a".' in home().click("shop", "2.0.0").text("main")
    assert home().click("shop", "2.0.0", "What changed").text("#schema .mark") == "Classes added"
    assert home().click("3.0.0", "What changed").text("#schema .mark") == "Renumbered, breaks readers"


def test_version_before_is_the_last_finished_one_or_else_any(project, home):
    first, second, _ = Shop(project, Location(str(project.data_dir))).published(3)
    (second / "dataset_info.json").delete()
    assert home().click("3.0.0", "What changed").texts("h1 .badge") == ["1.0.0", "3.0.0"]
    withdraw(first.url, reason="Wrong")
    assert home().click("3.0.0", "What changed").texts(".notice strong") == ["2.0.0: Unfinished."]


def test_a_half_empty_column_ranks_first_and_long_classes_stay_apart(project, home):
    kinds = [f"{'a long way down the same branch / ' * 3}{leaf}" for leaf in ("left", "right")]
    for noise, gaps in ((0, 1.0), (3, None), (0, 1.0)):
        table = {"noise": range(noise, 100 + noise), "gaps": [1.0, gaps] * 50, "kind": kinds * 50}
        last = project.build(project.parquet(table), features={"kind": "label"})
    withdraw(last.path, reason="wrong")
    page = home().click("shop").submit()
    assert (page.texts("h1 .badge"), page.texts("article h3")[:2]) == (["1.0.0", "2.0.0"], ["gaps", "noise"])
    assert sorted(text.split()[-1] for text in page.texts(f"{page.card('kind')} th")) == ["left", "right"]


def test_what_is_transparent_is_shown_on_white():
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(file := io.BytesIO(), "PNG")
    shown = base64.b64decode(thumbnail(file.getvalue(), is_mask=False).url.partition(",")[2])
    assert Image.open(io.BytesIO(shown)).getpixel((0, 0)) == (255, 255, 255)
