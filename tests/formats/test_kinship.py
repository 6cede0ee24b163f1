import gzip
import logging

import numpy as np
import pytest
from scipy import sparse

from hail_bayesrvat.formats.kinship import read_kinship, write_kinship
from hail_bayesrvat.formats.pairs import relationship_of

from ..readers.made import plink2, write_vcf

IDS = np.array(["104", "101", "102", "103"])
EXPECTED = np.array([[0, 0, 0, 0.25], [0, 0, 0.5, 0], [0, 0.5, 0, 0], [0.25, 0, 0, 0]])
UKB = "ID1 ID2 HetHet IBS0 Kinship\n101 102 0.07 0.001 0.25\n103 104 0.06 0.01 0.125\n"
GRM_IDS = "".join(f"f {person}\n" for person in range(101, 105))
GRM = "0\t0\t1.01\n1\t0\t0.5\n1\t1\t0.99\n2\t2\t1\n3\t2\t0.25\n3\t3\t1\n"
MTX = "%%MatrixMarket matrix coordinate real symmetric\n4 4 6\n1 1 1\n2 1 .5\n2 2 1\n3 3 1\n4 3 .25\n4 4 1\n"
MTX_IDS = "101\n102\n103\n104\n"
KIN0 = "FID1\tID1\tFID2\tID2\tN_SNP\tHetHet\tIBS0\tKinship\na\t103\tb\t104\t9\t0.1\t0\t0.125\n"
KIN = "FID\tID1\tID2\tN_SNP\tZ0\tPhi\tHetHet\tIBS0\tKinship\tError\nc\t101\t102\t9\t0.25\t0.2\t0.1\t0\t0.25\t0\n"


def read(folder, files, family_ids=None, ids=IDS):
    for name, text in files.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return read_kinship(folder / next(iter(files)), family_ids, ids).toarray()


SAME = {
    "UK Biobank": {"ukb_rel.dat": UKB},
    "withdrawn": {"rel": UKB + "-1 101 0 0 0.25\n-1 101 0 0 0.1\n-2 -3 0 0 0.25\n"},
    "not samples": {"rel": UKB + "101 999 0 0 0.25\n"},
    "both orders": {"rel": UKB + "102 101 0 0 0.25\n101 102 0 0 0.25\n"},
    "self pairs": {"rel": UKB + "101 101 0 0 0.5\n"},
    "negative or no estimate": {"rel": UKB + "101 103 0 0 -0.8\n101 104 0 0 -inf\n102 104 0 0 nan\n"},
    "spreadsheet": {"rel.csv": "\ufeff" + UKB.replace(" ", ",").replace("\n", "\r\n")},
    "KING, from .kin0": {"k.kin0": KIN0, "k.kin": KIN},
    "KING, from .kin": {"k.kin.gz": KIN, "k.kin0.gz": KIN0},
    "All of Us": {"relatedness.tsv": "i.s\tj.s\tkin\n101\t102\t2.5e-01\n103\t104\t1.25e-01\n"},
    "pc_relate": {"r.tsv.bgz": 'i\tj\tkin\n{"s":"101"}\t{"s":"102"}\t0.25\n{"s":"103"}\t{"s":"104"}\t0.125\n'},
    "pandas": {"rel": "ID1,ID2,Kinship\n101.0,102,0.25\n102.0,101,0.25\n103.0,104,0.125\n"},
    "FID_IID": {"rel": "ID1 ID2 Kinship\n0_101 0_102 0.25\n0_103 0_104 0.125\n"},
    "GCTA": {"g.grm.sp": GRM, "g.grm.id": GRM_IDS},
    "GCTA, gzipped": {"g.grm.sp.gz": GRM, "g.grm.id": GRM_IDS},
    "SAIGE": {"g.mtx": MTX, "g.mtx.sampleIDs.txt": MTX_IDS},
    "SAIGE, both triangles": {
        "g.mtx": MTX.replace("symmetric\n4 4 6", "general\n4 4 8") + "1 2 .5\n3 4 .25\n",
        "g.sampleIDs.txt": MTX_IDS,
    },
}


@pytest.mark.parametrize("files", SAME.values(), ids=SAME)
def test_every_format_gives_twice_the_kinship_and_logs_no_id(tmp_path, files, caplog):
    with caplog.at_level(logging.INFO):
        assert np.array_equal(read(tmp_path, files), EXPECTED)
    log = " ".join(caplog.messages).replace(str(tmp_path), "")
    assert "first degree: 1; second: 1" in log
    assert not any(person in log for person in IDS)


REFUSED = {
    "0 of the 4 people": {"rel": UKB.replace("10", "20")},
    "leading zeros": {"rel": UKB.replace("10", "010")},
    "does not say whether": {"rel": UKB.partition("\n")[2]},
    "more than once, with different values": {"rel": UKB + "102 101 0 0 0.125\n"},
    "impossible kinship, up to 1": {"rel": UKB + "101 103 0 0 1\n"},
    "themselves is about 1, not 0.5": {"rel": UKB + "101 101 0 0 1\n"},
    "line 4.*not a number": {"rel": UKB + "101 103 0 0 high\n"},
    "line 4 has 3 fields": {"rel": UKB + "101 103 0"},
    "every pair is missing": {"rel": "ID1 ID2 Kinship\n101 102 NA\n"},
    "g.grm.id does not exist": {"g.grm.sp": GRM},
    "has rows 0 to 3": {"g.grm.sp": GRM + "4 4 1\n", "g.grm.id": GRM_IDS},
    "4 people on its diagonal": {"g.grm.sp": GRM, "g.grm.id": "f 100\n" + GRM_IDS},
    "lists a person twice": {"g.grm.sp": GRM, "g.grm.id": "f 101\n" + GRM_IDS},
    "lists 5 people": {"g.mtx": MTX, "g.mtx.sampleIDs.txt": "x\n" + MTX_IDS},
    "truncated": {"g.mtx": MTX.removesuffix("4 4 1\n"), "g.mtx.sampleIDs.txt": MTX_IDS},
    "is about 0.5, not 1": {"g.mtx": MTX.replace(" 1\n", " .5\n"), "g.mtx.sampleIDs.txt": MTX_IDS},
}


@pytest.mark.parametrize(("message", "files"), REFUSED.items(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, message, files):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, files)


def test_families_tell_namesakes_apart(tmp_path):
    files = {"k": "#FID1 IID1 FID2 IID2 KINSHIP\nb 1 c 1 0.25\nd 1 a 1 0.125\n"}
    assert np.array_equal(read(tmp_path, files, np.array(list("abcd")), np.array(["1"] * 4)), EXPECTED)
    with pytest.raises(ValueError, match="no shared FID"):
        read(tmp_path, files, None, np.array(list("1234")))


def test_samples_may_be_named_as_regenie_names_them(tmp_path):
    assert np.array_equal(read(tmp_path, {"rel": UKB}, ids=np.array([f"{own}_{own}" for own in IDS])), EXPECTED)


def test_a_withdrawn_number_is_not_the_sample_of_that_number(tmp_path):
    assert not read(tmp_path, {"rel": "ID1 ID2 Kinship\n-1 101 0.25\n"}, ids=np.array(["-1", "101"])).any()


def test_pairs_in_memory():
    found = relationship_of([101, 104, 101], [102, 103, 103], [0.25, 0.125, None], None, IDS)
    assert np.array_equal(found.toarray(), EXPECTED)
    assert relationship_of(["101"], ["102"], [0.52], None, IDS).max() == 1
    assert relationship_of([], [], [], None, IDS).nnz == 0
    assert relationship_of(["101"], ["999"], [0.25], None, IDS).nnz == 0


@pytest.mark.parametrize("scale", [0, 1 / 3])
@pytest.mark.parametrize(("family_ids", "ids"), [(None, ["007", "a b", 'c"', "NA"]), (list("abcd"), ["1"] * 4)])
def test_what_is_written_is_read_back(tmp_path, scale, family_ids, ids):
    write_kinship(tmp_path / "k.tsv.gz", sparse.csr_array(EXPECTED * scale), family_ids, ids)
    assert np.array_equal(read_kinship(tmp_path / "k.tsv.gz", family_ids, ids).toarray(), EXPECTED * scale)


@pytest.mark.parametrize("how", [[], ["--double-id"]])
def test_plink2s_table_of_a_trio(tmp_path, how):
    random = np.random.default_rng(0)
    haplotypes = random.integers(2, size=(3000, 3, 2))
    people = np.concatenate([haplotypes, haplotypes[:, None, :2, 0]], axis=1)
    records = [f"1 {i + 1} . A C . GT " + " ".join(f"{a}/{b}" for a, b in row) for i, row in enumerate(people)]
    plink2("--vcf", write_vcf(tmp_path / "g.vcf", records), *how, "--make-king-table", "--out", tmp_path / "k")
    found = read_kinship(tmp_path / "k.kin0", None, np.array(["s3", "s0", "s1", "s2"])).toarray()
    expected = np.zeros((4, 4))
    expected[0, 1:3] = expected[1:3, 0] = 0.5
    assert np.allclose(found, expected, atol=0.08)
