from collections import Counter

import pyarrow as pa
import pytest

from hail_bayesrvat import formats
from hail_bayesrvat.formats.consequences import known_labels
from hail_bayesrvat.formats.variant_ids import parse_variant_ids


@pytest.fixture
def read(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return lambda text, **options: formats.read_annotations(
        save("annotations", text), **{k: save(k, v) if k in ("set_list", "masks") else v for k, v in options.items()}
    )


def test_spellings_of_a_variant():
    ids = ["1:123:A:GT", "1:123_A/GT", "1-123-a-gt", "1_123_A_GT_b38", "1:123A>GT", '1:123:["A","GT"]', "1:123:A,GT"]
    parsed = pa.table(parse_variant_ids(pa.chunked_array([[*ids, "rs123", "mog_12", "1:123"]]))).to_pylist()
    assert parsed[: len(ids)] == [{"contig": "1", "position": 123, "ref": "A", "alt": "GT"}] * len(ids)
    assert [row["position"] for row in parsed[len(ids) :]] == [None] * 3


def test_a_table_gives_scores_with_sift_turned_round(read):
    text = "#CHROM,POS,REF,ALT,Gene,SYMBOL,Consequence,CADD,SIFT,AF,note\n"
    text += "1,5,A,G,g1,S1,pLoF,30,0.25,0.1,x\n1,6,C,T,,,,,,,\n"
    annotations = read(text)
    expected = {"variant": "1:5:A:G", "gene_id": "g1", "gene_symbol": "S1", "consequence": "pLoF"}
    assert annotations.rows.to_pylist() == [{**expected, "scores.CADD": 30, "scores.one_minus_sift": 0.75}]
    assert annotations.left_out == {"no gene": 1}
    chosen = read(text, scores=["cadd"], af_column="af")
    assert chosen.rows.to_pylist() == [{**expected, "af": 0.1, "scores.CADD": 30}]


def test_repeats_are_merged_and_counted(read):
    annotations = read("v1 g LoF\nv1 g LoF\nv1 h LoF\n")
    assert (len(annotations.rows), annotations.left_out) == (2, {"repeats an earlier row": 1})


def test_regenie_as_in_uk_biobank_with_weights(read):
    assert read("1:69134:A:G\tOR4F5(ENSG00000186092) missense(0/5) 7 0.5\n", weights_column=5).rows.to_pylist() == [
        {
            "variant": "1:69134:A:G",
            "gene_id": "ENSG00000186092",
            "gene_symbol": "OR4F5",
            "consequence": "missense(0/5)",
            "weight": 0.5,
        }
    ]


def test_regenie_sets_and_masks(read, caplog):
    annotations = read(
        "v1 g LoF\nv2 g missense\nv3 g synonymous\nv4 g LoF\n",
        set_list="g 1 1 v1,v2,v3,v9,v1\n",
        masks="M1 LoF\nM2 LoF,missense\nM3 absent\n",
    )
    pairs = {(row["annotation"], row["variant"]) for row in annotations.rows.to_pylist()}
    assert pairs == {("M1", "v1"), ("M2", "v1"), ("M2", "v2")}
    assert annotations.left_out == {"in the set list, but not annotated": 1, "not in the set list": 1, "in no mask": 1}
    assert "'M3', so the mask is not tested" in caplog.text


@pytest.mark.parametrize("line", ["H 1 1 v2,v3", "h 1 1 v2;v3"])
def test_a_set_without_any_annotated_variant_is_named(read, caplog, line):
    read("v1 g LoF\nv2 h LoF\nv3 h LoF\n", set_list=f"g 1 1 v1,v9\n{line}\n")
    assert f"1 of its sets, such as '{line[0]}'" in caplog.text


def test_saige_before_version_1(read):
    assert read("g\tchr1:5_A/C;2\tchr1:6_A/C;3\n").rows.to_pydict() == {
        "gene_id": ["g", "g"],
        "variant": ["chr1:5_A/C", "chr1:6_A/C"],
        "weight": [2, 3],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v1 g LoF\nv1 g missense\n", "'v1' in 'g' twice"),
        ("v1 APOB LoF\nv2 apob LoF\n", "both the genes 'APOB' and 'apob'"),
        ("variant\tgene\nv1\tAPOB,LDLR\n", "a row for each"),
        ("v1 g LoF\nv2 g\n", "line 2 is 'v2 g'"),
        ("variant gene weight\nv1 g 1\nv2 g -1\n", "negative weights"),
        ("chrom,pos,ref,alt,csq\n1,5,A,G,LoF\n", "needs a header that names 'gene'"),
        ("v1 g LoF 1\n", "--weights-col 4"),
        ("1:5:A:G g,h LoF\n", "line 1.*comma"),
        ("1:5:A:G,rs1 g LoF\n", "line 1.*comma"),
        ("v1 g LoF\nv2 g stop_gained,splice_region_variant\n", "line 2.*comma"),
        ("g 1:5_A/G 1:6_A\n", "the marker '1:6_A'"),
        ("chrom pos ref alt gene csq\n1 5 A G,T g LoF\n", "several ALT alleles of '1:5:A:G,T'"),
        ("chrom;pos;ref;alt;gene\n1;1,005;A;G;g\n", "line 2: 'pos' is '1,005'"),
        ("g var a b\ng anno lof\n", "'g' has 2 var, 1 anno"),
        ("g var a\ng anno lof\nh var b\n", "'h' has 1 var"),
        ("g var a\ng anno lof\nh var b\nh anno lof\ng var c\ng anno lof\n", "'g' is there twice"),
        ("variant gene cadd\nv1 g 3\nv2 g high\n", "line 3: 'cadd' is 'high'"),
        ("#Uploaded_variation\tGene\tConsequence\n.\tg\tstop_gained\n", "--vcf"),
    ],
)
def test_a_faulty_file_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_labels():
    labels = ["LoF", "missense(>=1/5)", "Damaging"]
    assert list(known_labels(labels, {"damaging": "missense"}).values()) == ["LoF", "missense", "missense"]
    with pytest.raises(ValueError, match="Unknown consequence labels: 'Damaging'"):
        known_labels(labels)
    with pytest.raises(ValueError, match="gives the class 'bad'"):
        known_labels(labels, {"Damaging": "bad"})


def test_public_files(shared_data):
    stem = shared_data / "regenie/example_3chr"
    regenie = formats.read_annotations(f"{stem}.annotations")
    assert Counter(regenie.rows["consequence"].to_pylist()) == {"pLof": 358, "missense": 142}
    masked = formats.read_regenie(f"{stem}.annotations", f"{stem}.setlist", f"{stem}.masks")
    assert set(masked.rows["annotation"].to_pylist()) == {"M1", "M2"}
    for path in (shared_data / "saige").glob("group_*"):
        genes = Counter(formats.read_annotations(path).rows["gene_id"].to_pylist())
        assert (genes["GENE1"], genes["GENE2"]) == (50, 49 if "withchr" in path.name else 50)
