import csv
import gzip
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hail_bayesrvat import formats
from hail_bayesrvat.readers.vcf_header import is_bgzip, refuse_cut_bgzip
from tests.formats.made_results import ODD_GENE, ODD_TRAIT, made_file, made_results, made_row, made_rows


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def test_flat_files_keep_every_digit_and_names_stay_text(tmp_path):
    results = made_file(tmp_path / "results.parquet", made_rows(3), rows_in_a_group=2)
    formats.write_results_tsv(results, tmp_path / "results.tsv")
    formats.write_variants_tsv(results, tmp_path / "variants.tsv.gz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["results.parquet", "results.tsv", "variants.tsv.gz"]
    tests, variants = read(tmp_path / "results.tsv"), read(tmp_path / "variants.tsv.gz")
    assert len(tests) == 6
    assert (tests[0]["gene_symbol"], tests[0]["phenotype"]) == ("'" + ODD_GENE, "'" + ODD_TRAIT)
    assert (float(tests[0]["neg_log10_p"]), tests[0]["interval"]) == (400, "[1:1000-1:1000]")
    untested = [tests[2][name] for name in ("status", "p_value", "bayesrvat.weights.pLoF.sd")]
    assert untested == ["no_carriers", "NA", "NA"]
    assert float(tests[4]["bf.neg_log10_p"]) == pytest.approx(-math.log10(2.5 / 3) / 2, rel=1e-14)
    assert float(tests[4]["bayesrvat.weights.pLoF.mean"]) == 8
    assert (tests[4]["effect_unit"], tests[4]["effect_by_consequence.pLoF.upper"]) == ("odds ratio", "2.5")
    assert len(variants) == 4
    assert [variants[1][name] for name in ("variant", "pip", "case_allele_count")] == ["1:1000:A:G", "0.75", "NA"]
    with pytest.raises(ValueError, match="exists already"):
        formats.write_results_tsv(results, tmp_path / "results.tsv")


def test_a_negative_number_stays_a_number_and_a_mask_stays_text(tmp_path):
    results = made_file(tmp_path / "results.parquet", [made_row(1, 2.0, mask='-1+"a"\n', effect=-0.5)])
    formats.write_results_tsv(results, tmp_path / "results.tsv")
    (row,) = read(tmp_path / "results.tsv")
    assert (row["effect"], row["annotation"]) == ("-0.5", '\'-1+"a"\n')


def test_a_table_without_rows_gives_a_header(tmp_path):
    results = made_file(tmp_path / "results.parquet", [])
    for write, column in ((formats.write_results_tsv, "p_value"), (formats.write_variants_tsv, "pip")):
        write(results, tmp_path / "flat.tsv", overwrite=True)
        (header,) = (tmp_path / "flat.tsv").read_text().splitlines()
        assert column in header.split("\t")


def test_other_files_are_refused_by_name(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "other.parquet")
    whole = made_file(tmp_path / "results.parquet", made_rows(3)).read_bytes()
    (tmp_path / "short.parquet").write_bytes(whole[:-100])
    for name, why in (("other", "is not the results"), ("short", "is truncated"), ("absent", "does not exist")):
        with pytest.raises(ValueError, match=f"{name}.parquet {why}"):
            formats.write_results_tsv(tmp_path / f"{name}.parquet", tmp_path / "results.tsv")
    assert not (tmp_path / "results.tsv").exists()


def test_a_hail_table_gives_the_same_files(hail_session, tmp_path):
    sources = {"file": made_file(tmp_path / "results.parquet", made_rows(5)), "table": made_results(5)}
    for write in (formats.write_results_tsv, formats.write_variants_tsv):
        for name, results in sources.items():
            write(results, tmp_path / name, overwrite=True)
        assert (tmp_path / "table").read_text() == (tmp_path / "file").read_text()


def test_hail_imports_a_bgz_file_of_several_blocks(hail_session, tmp_path):
    import hail as hl

    results = made_file(tmp_path / "results.parquet", made_rows(300), rows_in_a_group=250)
    for name in ("flat.tsv", "flat.tsv.bgz"):
        formats.write_results_tsv(results, tmp_path / name)
    plain, path = (tmp_path / "flat.tsv").read_bytes(), tmp_path / "flat.tsv.bgz"
    assert len(plain) > 1 << 17 and gzip.decompress(path.read_bytes()) == plain
    assert is_bgzip(str(path))
    refuse_cut_bgzip(str(path))
    assert hl.import_lines(str(path), min_partitions=2).count() == len(plain.splitlines())
