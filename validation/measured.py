"""Power on measured effects, beside REGENIE's omnibus test; and real counts of cases and controls."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from scipy.special import expit, logit, rel_entr

from benchmarks.regenie import N_SAMPLES, bed_rows, write_table
from hail_bayesrvat import ArrayTest
from hail_bayesrvat.data.scores import ScoreScale
from hail_bayesrvat.methods import DEFAULT_METHODS
from hail_bayesrvat.simulate import SimulatedGene

from .designs import cases, p_values
from .edited_genes import MAX_AF, PREDICTORS, EditedGenes
from .power import THRESHOLD
from .report import Outcome

PREVALENCE = 0.01
# Twice the expected log likelihood ratio of a test that knows the effects: enough for REGENIE to find about a third.
NONCENTRALITIES = {"bard1": {"quantitative": 33, "1% disease": 30}, "vhl": {"quantitative": 44, "1% disease": 40}}
_GENES_A_TRAIT = {"quantitative": 100, "1% disease": 10}
_MASKS = {"M1": "pLoF", "M2": "pLoF,strict", "M3": "pLoF,strict,broad", "M4": "pLoF,strict,broad,rest"}
_FLAGS = (
    "--step 2 --ignore-pred --threads 1 --aaf-bins 0.01,0.001 --vc-maxAAF 0.01 --minMAC 1 "
    "--vc-tests skato,acato-full --rgc-gene-p"
)
_KNOWN_GENES = {"ATM", "BRCA1", "BRCA2", "CHEK2", "PALB2"}
_BRIDGES_CASES, _BRIDGES_CONTROLS = 48_826, 50_703


def acting_genes(source, count, random):
    """Genes in which enough people carry an acting variant for any test to have a chance, with effects and burdens."""
    while count:
        gene, effects = source.gene(random)
        if (burden := gene.genotypes @ effects).sum() >= 30:
            count -= 1
            yield gene, effects, burden


def planted_trait(kind, burdens, noncentrality, random):
    if kind == "quantitative":
        signal = sum(burden / burden.std() for burden in burdens) * np.sqrt(noncentrality / N_SAMPLES)
        return signal + random.normal(size=N_SAMPLES) * np.sqrt(1 - signal.var())

    def shortfall(size, burden):
        risk = expit(logit(PREVALENCE) + size * burden)
        return 2 * (rel_entr(risk, PREVALENCE) + rel_entr(1 - risk, 1 - PREVALENCE)).sum() - noncentrality

    log_odds = sum(each * optimize.brentq(shortfall, 0, 30, args=(each[each > 0],)) for each in burdens)
    return cases(log_odds, PREVALENCE, random)


def exome_scaling(source, random):
    """Scores are ranked over the variants of many genes, as in a scan."""
    genes = [source.gene(random)[0] for _ in range(100)]
    return {
        name: ScoreScale.fit(name, np.concatenate([gene.scores[name] for gene in genes]), rescale=True)
        for name in PREDICTORS
    }


def _category(gene):
    cadd, revel, spliceai = (gene.scores[name] for name in PREDICTORS)
    strict, broad = (cadd >= 25) & (revel >= 0.5) | (spliceai >= 0.5), (cadd >= 20) | (revel >= 0.5) | (spliceai >= 0.2)
    return np.select([gene.consequence == "pLoF", strict, broad], ["pLoF", "strict", "broad"], "rest")


def _regenie(binary, genes, y):
    """Each gene's GENE_P."""
    ids = pd.DataFrame(dict.fromkeys(("FID", "IID"), [f"s{i}" for i in range(N_SAMPLES)]))
    variants = pd.concat(pd.DataFrame({"gene": f"G{i}", "category": _category(gene)}) for i, gene in enumerate(genes))
    variants = variants.assign(contig=1, cm=0, position=1 + np.arange(len(variants)), alt="G", ref="A")
    variants["id"] = "v" + variants.position.astype(str)
    sets = variants.groupby("gene", as_index=False).agg({"contig": "first", "position": "first", "id": ",".join})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with open(folder / "g.bed", "wb") as bed:
            bed.writelines([b"\x6c\x1b\x01"])
            bed.writelines(bed_rows(gene.genotypes.tocoo()) for gene in genes)
        write_table(folder / "g.bim", variants[["contig", "id", "cm", "position", "alt", "ref"]])
        write_table(folder / "g.fam", ids.assign(father=0, mother=0, sex=0, trait=-9))
        write_table(folder / "y", ids.assign(y=y * 1), header=True)
        write_table(folder / "annotations", variants[["id", "gene", "category"]])
        write_table(folder / "sets", sets.sort_values("position"))
        write_table(folder / "masks", pd.DataFrame(_MASKS.items()))
        files = "--bed g --phenoFile y --anno-file annotations --set-list sets --mask-def masks --out out"
        family = "--bt --firth --approx" if y.dtype == bool else "--apply-rint"
        command = [binary.resolve(), *f"{_FLAGS} {files} {family}".split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        found = pd.read_csv(folder / "out_y.regenie", sep=" ", comment="#")
    return 10 ** -found[found.TEST == "GENE_P"].set_index("ID").LOG10P[[f"G{i}" for i in range(len(genes))]].to_numpy()


def _found(options, name):
    """For each kind of trait, (genes, methods) which are significant."""
    source, random = EditedGenes.read(options.data, name, N_SAMPLES), np.random.default_rng(options.seed)
    scaling = exome_scaling(source, random)
    for kind, noncentrality in NONCENTRALITIES[name].items():
        rows, at_once = [], _GENES_A_TRAIT[kind]
        for _ in range(max(round(200 * options.share / at_once), 1)):
            genes, _, burdens = zip(*acting_genes(source, at_once, random), strict=True)
            assert max(gene.genotypes.mean(axis=0).max() for gene in genes) <= 2 * MAX_AF
            y = planted_trait(kind, burdens, noncentrality, random)
            rows.append(p_values(ArrayTest(y), genes, (*DEFAULT_METHODS, "plof"), score_scaling=scaling))
            if options.regenie:
                rows[-1]["REGENIE"] = _regenie(options.regenie, genes, y)
        yield kind, pd.concat(rows) < THRESHOLD


def measured_effects(options):
    """The priors were set on VHL. Both programs get the same variants, up to 1%, and the same predictors."""
    if options.data is None:
        return None
    random, rows, criteria = np.random.default_rng(options.seed), {}, {}
    for name in NONCENTRALITIES:
        for kind, hits in _found(options, name):
            row = rows[f"{name.upper()}, {kind}"] = dict(100 * hits.drop(columns=["series", "bf"]).mean())
            if options.regenie:
                pairs = hits[["default", "REGENIE"]].to_numpy()[random.integers(len(hits), size=(2000, len(hits)))]
                low, high = np.quantile(np.divide(*pairs.sum(axis=1).T), [0.025, 0.975])
                row["Ratio (95% interval)"] = f"{(ratio := row['default'] / row['REGENIE']):.2f} ({low:.2f}-{high:.2f})"
                if name == "bard1":
                    criteria[f"{kind}: at least 1.6 times REGENIE's power on BARD1"] = ratio >= 1.6
    return Outcome({"power (%)": pd.DataFrame(rows).T}, criteria)


def bridges_p_values(folder):
    """The counts are by variant, so each allele is given to a person of its own."""
    counts, genes = pd.read_csv(folder / "effects" / "bridges_variant_counts.csv"), {}
    for name, rows in counts.groupby("gene"):
        variant = np.concatenate([np.repeat(np.arange(len(rows)), rows[group]) for group in ("cases", "controls")])
        person = np.append(np.arange(rows.cases.sum()), _BRIDGES_CASES + np.arange(rows.controls.sum()))
        shape = (_BRIDGES_CASES + _BRIDGES_CONTROLS, len(rows))
        genotypes = sparse.csc_array((np.ones(len(person)), (person, variant)), shape=shape)
        genes[name] = SimulatedGene(genotypes, np.where(rows.consequence == "ptv", "pLoF", "missense"), {})
    test = ArrayTest(np.arange(_BRIDGES_CASES + _BRIDGES_CONTROLS) < _BRIDGES_CASES)
    return p_values(test, genes.values(), (*DEFAULT_METHODS, "plof")).set_axis(list(genes))


def bridges(options):
    """34 genes in 48,826 women with breast cancer and 50,703 without."""
    if options.data is None:
        return None
    found = bridges_p_values(options.data).sort_values("default")
    return Outcome(
        {"P": found.head(9).map("{:.1e}".format)},
        {"the five known genes are found, and no other": set(found.index[found.default < THRESHOLD]) == _KNOWN_GENES},
    )
