import gzip

import numpy as np
import pytest

from hail_bayesrvat import formats

CLEAN = "FID\tIID\tage\tsite\n0\t007\t41.5\tnorth\n0\t08\tNA\tsouth\n0\t9\t-3.5\tNA\n"


def save(tmp_path, content):
    path = tmp_path / "people.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def quoted(text, separator):
    return "".join(separator.join(f'"{cell}"' for cell in line.split("\t")) + "\n" for line in text.splitlines())


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "spaces": CLEAN.replace("\t", "   "),
    "commas": CLEAN.replace("\t", ", "),
    "semicolons": CLEAN.replace("\t", ";"),
    "tabs and spaces": CLEAN.replace("0\t", "0 "),
    "space after FID": CLEAN.replace("0\t", "0 ").replace("FID\t", "FID "),
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "PLINK 2": "#" + CLEAN,
    "one id": CLEAN.replace("FID\t", "#").replace("0\t", ""),
    "own id name": CLEAN.replace("FID\tIID", "volunteer").replace("0\t", ""),
    "lower case": CLEAN.replace("FID\tIID", "fid\tiid"),
    "quoted by R": quoted(CLEAN, " "),
    "quoted CSV": quoted(CLEAN, ","),
    "title": "Sample list\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\t\t\t\n \n"),
    "trailing separator": CLEAN.replace("\n", "\t\n"),
    **{f"missing as {spelling!r}": CLEAN.replace("NA", spelling) for spelling in ("", ".", "nan", "#N/A", "NULL")},
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it(tmp_path, form):
    file = formats.read_covariates(save(tmp_path, SAME_AS_CLEAN[form]))
    assert file.ids == ["007", "08", "9"]
    assert file.names == ["age", "site"]
    np.testing.assert_array_equal(file.numbers["age"], [41.5, np.nan, -3.5])
    assert file.categories["site"].to_pylist() == ["north", "south", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("IID\tage\n", "no rows of data"),
        (CLEAN[:-9], "line 4 has 2 fields"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("41.5", "41,5"), "line 2: 'age' is '41,5', which is not a number"),
        ("IID;age\na;1,5\nb;2,5\n", "'1,5', which is not a number"),
        (CLEAN.replace("41.5", "inf"), "infinite"),
        (CLEAN.replace("08", "007"), "line 3: 'IID' is '007' again"),
        (CLEAN.replace("site", "age"), "two columns are named 'age'"),
        (CLEAN.replace("south", "North"), "both 'north' and 'North'"),
        (CLEAN.replace("-3.5", "-9"), "--missing -9"),
        ("a 1 2\nb 3 4\n", "is not a header"),
        ("IID age\na NA\nb NA\n", "has no values"),
        ("IID note\n" + "".join(f"p{n} w{n}\n" for n in range(30)), "30 different texts"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        formats.read_covariates(save(tmp_path, content))


def test_codes_for_missing(tmp_path, caplog):
    def trait(cells, **options):
        text = "IID y\n" + "".join(f"p{n} {cell}\n" for n, cell in enumerate(cells))
        return formats.read_phenotypes(save(tmp_path, text), **options).numbers["y"]

    np.testing.assert_array_equal(trait([1, 2, "-9.0"], missing=["-9"]), [1, 2, np.nan])
    np.testing.assert_array_equal(trait([1, 2, -9], missing=["NA"]), [1, 2, -9])
    np.testing.assert_array_equal(trait([-8, 2, -9]), [-8, 2, -9])
    with pytest.raises(ValueError, match="--missing -9"):
        trait([-4.7, -11.2, 0.3, *[-9] * 6])
    np.testing.assert_array_equal(trait([1, 2, -999]), [1, 2, np.nan])
    assert "read as missing (1 people)" in caplog.text
    np.testing.assert_array_equal(trait(["Case", "control", "NA"]), [1, 0, np.nan])


def test_a_text_column_is_no_trait(tmp_path, caplog):
    path = save(tmp_path, CLEAN)
    assert formats.read_phenotypes(path).names == ["age"]
    assert "'site' holds text" in caplog.text
    with pytest.raises(ValueError, match="'site' holds text"):
        formats.read_phenotypes(path, ["SITE"])
    with pytest.raises(ValueError, match="no column 'bmi'. Its columns are: FID, IID, age, site"):
        formats.read_phenotypes(path, ["bmi"])


def test_a_row_is_never_taken_for_the_header(tmp_path):
    file = formats.read_covariates(save(tmp_path, "volunteer size\na L\nb S\nc M\n"))
    assert file.ids == ["a", "b", "c"]


def test_columns_stay_in_step_across_batches(tmp_path):
    cells = np.arange(1200 * 500).reshape(1200, 500)
    lines = [["IID", *(f"y{n}" for n in range(500))], *([f"p{n}", *map(str, row)] for n, row in enumerate(cells))]
    file = formats.read_phenotypes(save(tmp_path, "\n".join(map(" ".join, lines))))
    np.testing.assert_array_equal(np.column_stack(list(file.numbers.values())), cells)


def test_public_files(shared_data):
    covariates = formats.read_covariates(shared_data / "regenie/covariates_wBin.txt", categorical=["V4"])
    assert (len(covariates.ids), list(covariates.categories)) == (500, ["V4", "V5"])
    saige = formats.read_phenotypes(next((shared_data / "saige").glob("pheno_*")), ["y_binary"])
    assert (saige.ids[0], len(saige.ids)) == ("1a1", 1000)
    populations = formats.read_covariates(shared_data / "1kg/populations.txt")
    assert (len(populations.ids), populations.names) == (2504, ["pop", "super_pop", "gender"])


def test_a_long_file_keeps_its_rows_and_line_numbers_across_batches(tmp_path):
    lines = [f'"p{i}",{i}' if i == 9000 else "" if i % 7 == 0 else f"p{i},{i}" for i in range(1, 50_000)]
    (path := tmp_path / "long.csv").write_text("\r\n".join(["IID,y", *lines]))
    found = formats.read_phenotypes(path)
    assert found.numbers["y"].tolist() == [i for i in range(1, 50_000) if i % 7]
    assert found.ids == [f"p{i}" for i in range(1, 50_000) if i % 7]
    path.write_text("\n".join(["IID,y", *lines, "last,1,5"]))
    with pytest.raises(ValueError, match="line 50001 has 3 fields"):
        formats.read_phenotypes(path)


@pytest.mark.parametrize("foot", ["Total,,1", ",Total:,1", "Sum,Sum,1\n,Mean,0.5"])
def test_a_row_of_totals_is_not_a_person(tmp_path, caplog, foot):
    found = formats.read_phenotypes(save(tmp_path, f"FID,IID,y\n0,a,case\n0,b,control\n{foot}\n"))
    assert (found.ids, found.numbers["y"].tolist()) == (["a", "b"], [1, 0])
    assert "not read as a person" in caplog.text


def test_a_negative_total_does_not_hide_codes_for_missing(tmp_path):
    rows = "".join(f"p{i},{value}\n" for i, value in enumerate([0] * 40 + [1] * 3 + [-1] * 9 + [-3] * 3))
    with pytest.raises(ValueError, match="--missing -1 -3"):
        formats.read_phenotypes(save(tmp_path, f"IID,y\n{rows}Total,-15\n"))
