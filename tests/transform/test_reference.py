"""What tf.Transform 1.21 computes on the census table."""

import csv
import json

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord import transform as tft
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")


def census(inputs):
    age, hours = (tft.cast(inputs[name], "float32") for name in ("age", "hours_per_week"))
    sex, education, label = inputs["sex"], inputs["education"], tft.cast(inputs["income"] == ">50K", "int64")
    country, occupation = (tft.fill_missing(inputs[name], "") for name in ("native_country", "occupation"))
    tft.vocabulary(country, vocab_filename="country_by_count")
    tft.vocabulary(country, top_k=5, frequency_threshold=20, vocab_filename="country_top5_min20")
    tft.vocabulary(occupation, weights=hours, vocab_filename="occupation_weighted_by_hours")
    for name, settings in {
        "education_mi": {"min_diff_from_avg": 0},
        "education_adjusted_mi": {"min_diff_from_avg": 0, "use_adjusted_mutual_info": True},
        "education_mi_min_diff_10": {"min_diff_from_avg": 10},
    }.items():
        tft.vocabulary(education, labels=label, vocab_filename=name, **settings)
    age_z = tft.scale_to_z_score(age)
    return {
        "age_z": age_z,
        "age_z_then_0_1": tft.scale_to_0_1(age_z),
        "age_z_by_sex": tft.scale_to_z_score_per_key(age, sex),
        "hours_0_1": tft.scale_to_0_1(hours),
        "hours_0_1_by_sex": tft.scale_to_0_1_per_key(hours, sex),
        "age_bucket_of_4": tft.bucketize(age, 4),
        "age_bucket_of_4_by_sex": tft.bucketize_per_key(age, sex, 4),
        "education_id": tft.compute_and_apply_vocabulary(education),
        "country_id_top5_oov3": tft.compute_and_apply_vocabulary(country, top_k=5, num_oov_buckets=3),
        "occupation_hash_100": tft.hash_strings(occupation, 100),
    }


def test_outputs_and_vocabularies_are_those_of_tf_transform(project, public_data):
    dataset = project.ordered(
        sources.CSV(public_data / "census_adult/adult_test_first5000.csv"), transform=census
    )

    with (public_data / "transform_reference/transformed.csv").open() as file:
        expected = [{k: float(v) for k, v in row.items() if k != "row"} for row in csv.DictReader(file)]
    assert head(dataset)[:500] == [pytest.approx(row, abs=2e-6) for row in expected]
    results = tft.load(dataset.path).results
    for name, pairs in json.loads(
        (public_data / "transform_reference/vocabularies.json").read_text()
    ).items():
        assert [token.decode() for token in results[name]["tokens"]] == [token for token, _ in pairs]
        # tf.Transform keeps the labels' shares as float32, whose last bit is worth 4e-4 over 5,000 rows.
        assert results[name]["scores"] == pytest.approx([score for _, score in pairs], abs=4e-4)
