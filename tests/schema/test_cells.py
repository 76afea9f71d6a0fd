"""What the text of a CSV cell is taken to mean."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.dates import parse_dates
from tests.support.building import load, types

pytestmark = pytest.mark.engine("in_process")


def micros(*parts):
    return (datetime(*parts, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def cells(project, values, delimiter=",", **options):
    return project.csv(
        f"id{delimiter}x\n" + "".join(f'r{delimiter}"{value}"\n' for value in values), **options
    )


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["null", "NA", "None", "one"], "text", ["null", "NA", "None", "one"]),
        (["NA", "null"], "text", ["NA", "null"]),
        (["007", "0420", "1234"], "text", ["007", "0420", "1234"]),
        (["+4915112345678"], "text", ["+4915112345678"]),
        (["192.168.100.200"], "text", ["192.168.100.200"]),
        (["1.2.10", "1.3.11"], "text", ["1.2.10", "1.3.11"]),
        ([" a ", ""], "optional text", [" a ", None]),
        (["$5", "$1,234.50", "($2)", "-$0.25"], "float32", [5, 1234.5, -2, -0.25]),
        (["5 €", "1.200,50 €"], "float32", [5, 1200.5]),
        (["R$ 5", "R$ 7"], "int64", [5, 7]),
        (["$5", "€5"], "text", ["$5", "€5"]),
        (["5%", "7%"], "text", ["5%", "7%"]),
        (["1.5", "#DIV/0!", "#VALUE!", "#REF!"], "float32", [1.5, None, None, None]),
        (["1e-50", "0.5"], "float64", [1e-50, 0.5]),
        (["1", "true"], "text", ["1", "true"]),
        (["1", "0", ""], "float32", [1, 0, None]),
        ([" 12 ", "+3", "-4", "N/A", " "], "float32", [12, 3, -4, None, None]),
        (["1,234,567", "1,000"], "int64", [1234567, 1000]),
        (["9223372036854775807", "-9223372036854775808"], "int64", [2**63 - 1, -(2**63)]),
        (["18446744073709551615", "1"], "uint64", [2**64 - 1, 1]),
        (["18446744073709551616", "1"], "text", ["18446744073709551616", "1"]),
        (["18446744073709551615", "-1"], "text", ["18446744073709551615", "-1"]),
        (["1.5", "2", "NaN", "-inf", ".25"], "float32", [1.5, 2, None, "-Infinity", 0.25]),
        (
            ["\u22127.75", "\uff11\uff12", "(1.50)", "2.25-", "1\u202f000.5"],
            "float32",
            [-7.75, 12, -1.5, -2.25, 1000.5],
        ),
        (["10\u00b3", "500"], "text", ["10\u00b3", "500"]),
        (["1234E567"], "text", ["1234E567"]),
        (["10.11.12", "10.13.14"], "text", ["10.11.12", "10.13.14"]),
        (["1234-5-6"], "text", ["1234-5-6"]),
        (["2024-01-31 10:00-11:00"], "text", ["2024-01-31 10:00-11:00"]),
        (["(1)", "2-"], "text", ["(1)", "2-"]),
        (["1.234"], "float32", [1.234]),
        (["1,5", "1.234,5", "1.000"], "float32", [1.5, 1234.5, 1000]),
        (["1,234.5", "1'000"], "float32", [1234.5, 1000]),
        (["0.1", "16777217", ""], "float64", [0.1, 16777217, None]),
        (["TRUE", "false", "True", "NA"], "float32", [1, 0, 1, None]),
        (["2024-02-29", "NA"], "optional timestamp", [micros(2024, 2, 29), None]),
        (["2024-02-30"], "text", ["2024-02-30"]),
        (
            ["1969-12-31T23:59:59.5Z", "2024-01-01 02:00:00+02:00"],
            "timestamp",
            [-500_000, micros(2024, 1, 1)],
        ),
        (["13/02/2024", "01/02/2024"], "timestamp", [micros(2024, 2, 13), micros(2024, 2, 1)]),
        (
            ["2/13/24 1:05 PM", "1/2/24 12:00 AM"],
            "timestamp",
            [micros(2024, 2, 13, 13, 5), micros(2024, 1, 2)],
        ),
        (
            ["5 Jan 2024", "Sept 5, 2024", "05-MAR-99"],
            "timestamp",
            [micros(2024, 1, 5), micros(2024, 9, 5), micros(1999, 3, 5)],
        ),
    ],
)
def test_column_gets_the_one_type_that_loses_nothing(project, values, kind, expected):
    assert project.column(cells(project, values)) == (kind, expected)


def test_one_float_after_many_whole_numbers_makes_the_column_numeric(project):
    source = project.csv("x\n" + "".join(f"{n}\n" for n in range(200_000)) + "1e+05\n")
    dataset = project.ordered(source)
    assert types(dataset) == {"x": "float32"}
    assert load(dataset, "train[-2:]") == [{"x": 199_999}, {"x": 100_000}]
    assert dataset.notes == []


@pytest.mark.parametrize(
    ("values", "delimiter", "option", "expected"),
    [
        (["01/02/2024"], ",", {"date_format": "%d/%m/%Y"}, [micros(2024, 2, 1)]),
        (["24-01-15"], ",", {"date_format": "%y-%m-%d"}, [micros(2024, 1, 15)]),
        (["1.234"], ";", {"decimal": ","}, [1234]),
        (["1.234"], ";", {"decimal": "."}, [1.234]),
        (["1,234"], ",", {"decimal": "."}, [1234]),
    ],
)
def test_ambiguous_cell_names_the_option_that_settles_it(project, values, delimiter, option, expected):
    message = project.refusal(cells(project, values, delimiter))
    assert 'Column "x"' in message
    assert values[0] in message
    assert next(iter(option)) in message
    assert project.column(cells(project, values, delimiter, **option))[1] == expected


def test_dates_that_contradict_each_other_are_refused(project):
    assert "has the month first" in project.refusal(cells(project, ["13/01/2024", "01/13/2024"]))


def test_other_columns_show_the_decimal_mark(project):
    assert project.rows(project.csv("a;b\n1,5;1.234\n")) == [{"a": 1.5, "b": 1234}]


def test_decimal_commas_elsewhere_do_not_settle_a_comma_separated_file(project):
    assert "decimal" in project.refusal(project.csv('price,rooms\n"1,250","1,2"\n'))
    assert "decimal" in project.refusal(project.csv("price;rooms\n1,250;1,2\n"), features={"rooms": "text"})
    splits = {"a": project.csv('n,x\na,"1,250"\n', "a.csv"), "b": project.csv("n;x\nb;2,5\n", "b.csv")}
    assert "decimal" in project.refusal(splits=splits)


def test_whole_number_that_no_float_holds_is_refused(project):
    assert "is not a float64" in project.refusal(cells(project, ["9007199254740993", "1.5"]))


def test_date_format_with_one_field_twice_is_refused(project):
    assert "%M" in project.refusal(cells(project, ["1"], date_format="%Y-%m-%d %H:%m"), InvalidSpecError)


def test_rows_that_are_set_aside_do_not_shape_the_schema(project):
    source = project.csv("n,m,kind\n1,5,cat\n2,6,dog\nTotal,many,all\n")
    dataset = project.ordered(source, features={"n": "int64", "kind": "label"}, max_bad_records=1)
    assert types(dataset) == {"n": "int64", "m": "int64", "kind": "label of 2 classes"}


def test_date_format_of_digits_leaves_other_numbers_alone(project):
    source = project.csv("day,n\n20240131,20240131\n20240201,7\n", date_format="%Y%m%d")
    assert project.rows(source)[0] == {"day": micros(2024, 1, 31), "n": 20240131}


def test_null_values_replace_the_usual_words_in_every_column(project):
    source = project.csv("a,b,c\n-99,-99,NA\nx,1,2\n", null_values=["-99"])
    assert project.rows(source) == [{"a": None, "b": None, "c": "NA"}, {"a": "x", "b": 1, "c": "2"}]


@pytest.mark.parametrize(
    ("declared", "values", "expected"),
    [
        ("text", ["1", "01/02/2024"], ["1", "01/02/2024"]),
        ("int64", ["007", "1e+05", "2.0", "NA"], [7, 100_000, 2, None]),
        ("float64", ["0.1234567890123"], [0.1234567890123]),
        ("bool", ["yes", "0", "T"], [True, False, True]),
        ("label", ["b", " a", ""], ["b", "a", None]),
        ("label", ["2", "0", "NA"], [2, 0, None]),
        ("label", ["-1", "1"], ["-1", "1"]),
    ],
)
def test_declared_type_wins(project, declared, values, expected):
    assert project.column(cells(project, values), features={"x": declared})[1] == expected


@given(
    st.datetimes(datetime(1000, 1, 1)),
    st.sampled_from(["%Y/%m/%d %H:%M:%S.%f", "%d.%m.%Y %H:%M:%S,%f", "%d %B %Y, %I:%M:%S.%f %p"]),
)
def test_any_moment_is_read_back_from_its_spelling(moment, spelling):
    day_first, _ = parse_dates(pa.array([moment.strftime(spelling)]), None)
    assert day_first.to_pylist() == [micros(*moment.timetuple()[:6], moment.microsecond)]


@pytest.mark.parametrize("usual", ["7", "2.5", "$5", "2024-01-31", "true"])
def test_a_few_other_cells_stop_the_build_until_the_user_says_what_they_are(project, usual):
    values = [*[usual] * 40, "oops", "oops"]
    message = project.refusal(cells(project, values))
    assert ('but for 2 cells, such as "oops"' in message, "\n" in message) == (True, False)
    assert project.column(cells(project, values, null_values=["oops"]))[1][-1] is None
    assert project.column(cells(project, values), features={"x": "text"})[1] == values


@pytest.mark.parametrize("values", [["1", "2", "3", "A1", "B2"], [*["01234"] * 9, "SW1A"]])
def test_codes_of_which_many_are_digits_are_text(project, values):
    assert project.column(cells(project, values)) == ("text", values)


def test_times_of_which_only_some_have_a_zone_are_a_doubt(project):
    source = cells(project, ["2026-01-01T12:00:00+09:00", "2026-01-01T12:00:00"])
    assert 'accept=["mixed_zones"]' in project.refusal(source)
    assert project.column(source, accept=["mixed_zones"])[1] == [
        micros(2026, 1, 1, 3),
        micros(2026, 1, 1, 12),
    ]
