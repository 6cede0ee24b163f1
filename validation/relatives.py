"""Relatives: genes dropped through pedigrees, with the relatives found from the genotypes themselves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.data.kinship import Kinship, RareAlleles, pairs_by_degree
from hail_bayesrvat.methods import DEFAULT_METHODS
from hail_bayesrvat.simulate import Cohort, SimulatedGene

from .designs import p_values
from .power import THRESHOLD
from .report import Outcome

HERITABILITY = 0.6
# Each member's two parents, by their places in the family; None for a founder. Then who is in the study.
_COUPLE = (None, None)
_CHILD = (0, 1)
_THREE_GENERATIONS = (*_COUPLE, _CHILD, _CHILD, None, None, (2, 4), (3, 5))
FAMILIES = {
    "single": ((None,), (0,)),
    "four siblings": ((*_COUPLE, *[_CHILD] * 4), (2, 3, 4, 5)),
    "two siblings": ((*_COUPLE, _CHILD, _CHILD), (2, 3)),
    "parent and child": ((*_COUPLE, _CHILD), (0, 2)),
    "aunt and niece": (_THREE_GENERATIONS, (2, 7)),
    "cousins": (_THREE_GENERATIONS, (6, 7)),
}
COHORTS = {
    "sibships": {"four siblings": 5000},
    "biobank": {"single": 14_000, "two siblings": 700, "parent and child": 200, "aunt and niece": 350, "cousins": 1750},
    "unrelated": {"single": 20_000},
}


@dataclass(frozen=True)
class Pedigree:
    parents: np.ndarray  # (members, 2), -1 for a founder. Parents come before their children.
    studied: np.ndarray

    @classmethod
    def of(cls, counts):
        parents, studied = [], []
        for name, count in counts.items():
            members, chosen = FAMILIES[name]
            for _ in range(count):
                studied += [len(parents) + member for member in chosen]
                parents += [(-1, -1) if pair is None else np.add(pair, len(parents)) for pair in members]
        return cls(np.array(parents), np.array(studied))

    @property
    def founders(self):
        return np.flatnonzero(self.parents[:, 0] < 0)

    def generations(self):
        done = self.parents[:, 0] < 0
        while not done.all():
            yield (ready := np.flatnonzero(~done & done[self.parents].all(axis=1)))
            done[ready] = True

    def inherit(self, gene, random):
        """From the founders' gene. A child gets one of each parent's two haplotypes whole."""
        alleles = gene.genotypes.tocoo()
        cells = (2 * alleles.row + random.integers(2, size=alleles.nnz), alleles.col)
        haplotypes = sparse.csr_array((np.ones(alleles.nnz), cells), shape=(2 * alleles.shape[0], alleles.shape[1]))
        source = np.zeros(self.parents.shape, int)
        source[self.founders] = np.arange(haplotypes.shape[0]).reshape(-1, 2)
        for children in self.generations():
            source[children] = source[self.parents[children], random.integers(2, size=(len(children), 2))]
        genotypes = sparse.csc_array(haplotypes[source[self.studied, 0]] + haplotypes[source[self.studied, 1]])
        return SimulatedGene(genotypes, gene.consequence, gene.scores)

    def liabilities(self, count, random):
        """(count, people) standard normal and polygenic."""
        genetic = random.normal(size=(count, len(self.parents)))
        for children in self.generations():
            genetic[:, children] = genetic[:, self.parents[children]].mean(axis=2) + genetic[:, children] / np.sqrt(2)
        noise = random.normal(size=(count, len(self.studied)))
        return genetic[:, self.studied] * np.sqrt(HERITABILITY) + noise * np.sqrt(1 - HERITABILITY)

    def genes(self, count, random, mean_variants=40):
        founders = Cohort(len(self.founders), mean_variants, max_af=0.002, seed=int(random.integers(2**31)))
        inherited = (self.inherit(founders.gene(number), random) for number in range(count))
        return [gene for gene in inherited if gene.genotypes.nnz]


def inferred(genes):
    """The kinship that a run on these genes would find."""
    genotypes = sparse.hstack([gene.genotypes for gene in genes], format="csc")
    region = np.repeat(np.arange(len(genes)), [gene.genotypes.shape[1] for gene in genes])
    return Kinship.infer(
        RareAlleles.of(genotypes.indptr, genotypes.indices, genotypes.data, region), genotypes.shape[0]
    )


def _trait(kind, liability):
    if ":" in kind:
        return liability > ndtri(1 - 1 / (1 + int(kind[2:])))
    return np.maximum(liability, 0) if kind == "half tied" else liability


def _power(pedigree, genes, kinship, random):
    """pLoF variants act, in 100 genes at a time."""
    related, rows = kinship.matrix.tocoo(), []
    removed = np.isin(np.arange(len(pedigree.studied)), related.row[related.row > related.col])
    burdens = ((gene, gene.genotypes @ (gene.consequence == "pLoF")) for gene in genes)
    acting = [(gene, burden) for gene, burden in burdens if burden.sum() >= 40][:600]
    for start in range(0, len(acting), 20):
        own, burdens = zip(*acting[start : start + 20], strict=True)
        y = pedigree.liabilities(1, random)[0] + sum(each / each.std() for each in burdens) * np.sqrt(36 / len(removed))
        tests = {
            "corrected": ArrayTest(y, kinship=kinship.matrix / 2),
            "relatives removed": ArrayTest(np.where(removed, np.nan, y)),
            "uncorrected": ArrayTest(y),
        }
        rows.append(pd.DataFrame({name: p_values(test, own, DEFAULT_METHODS).default for name, test in tests.items()}))
    return (pd.concat(rows) < THRESHOLD).mean() * 100


def relatives(options):
    """20,000 people, heritability 0.6, and no kinship file: the pairs are inferred from 6,000 genes."""
    random, outcome, found, power = np.random.default_rng(options.seed), Outcome(), {}, {}
    criteria = outcome.criteria
    for name, counts in COHORTS.items():
        pedigree = Pedigree.of(counts)
        genes = pedigree.genes(6000, random)
        kinship = inferred(genes)
        found[name] = {"a person's rare alleles": kinship.alleles, **pairs_by_degree(kinship.matrix)}
        power[name] = _power(pedigree, genes[: int(len(genes) * min(options.share, 1))], kinship, random)
        for kind in ("quantitative", "half tied", "1:10", "1:100") if name != "unrelated" else ():
            y = {f"y{i}": _trait(kind, values) for i, values in enumerate(pedigree.liabilities(64, random))}
            tested = genes[: max(int((200 if kind == "half tied" else 1600) * options.share), 1)]
            p = p_values(ArrayTest(y, kinship=kinship.matrix / 2), tested, DEFAULT_METHODS)
            outcome.add_size(design := f"{name}, {kind}", p, (0.05, 0.01, 1e-3, 1e-4))
            ignored = p_values(ArrayTest(y), tested[: len(tested) // 20 + 1], DEFAULT_METHODS).default
            outcome.brief[design]["Uncorrected, 0.01"] = f"{(ignored <= 0.01).mean() / 0.01:.2f}"
    for name in ("sibships", "biobank"):
        criteria[f"{name}: more power than removing relatives"] = (
            power[name].corrected > power[name]["relatives removed"]
        )
    criteria["with no relatives, under 1 point is lost"] = (
        power["unrelated"].corrected > power["unrelated"].uncorrected - 1
    )
    outcome.tables |= {"pairs found": pd.DataFrame(found).T, "power (%)": pd.DataFrame(power).T.round(1)}
    return outcome
