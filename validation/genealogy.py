"""A second simulator, which shares no code with the package or with the other checks. It writes PGEN files.

Founders' haplotypes lie along the tips of a gene's tree, and a mutation is carried by a run of neighbours. So variants
are nested as on a genealogy, and most are private to a population. Children inherit whole haplotypes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pgenlib

_POPULATIONS = (0.7, 0.2, 0.1)
_NESTED, _SHARED = 0.1, 0.1  # of variants: on an earlier one's branch, and in a second population too
_MOST_COPIES = 30
# Each gene is in a stretch of its own, as the search for relatives counts them.
_GENE_SPACING = 255_000


@dataclass(frozen=True)
class People:
    """Founders, and then their children. Everyone is in the study."""

    population: np.ndarray
    male: np.ndarray
    parents: np.ndarray  # (children, 2) father and mother
    covariates: pd.DataFrame

    @classmethod
    def of(cls, n_singles, n_families, random):
        """A family is two parents and from one to four children."""
        family = np.repeat(np.arange(n_families), random.integers(1, 5, n_families))
        origin = random.choice(3, n_families + n_singles, p=_POPULATIONS)
        population = np.concatenate([origin[:n_families], origin, origin[family]])
        male = random.random(len(population)) < 0.5
        male[:n_families], male[n_families : 2 * n_families] = True, False
        axes = (population[:, None] == [1, 2]) + random.normal(0, 0.02, (len(population), 2))
        columns = {"male": male * 1, "age": random.normal(55, 8, len(male)), "pc1": axes[:, 0], "pc2": axes[:, 1]}
        return cls(population, male, np.column_stack([family, n_families + family]), pd.DataFrame(columns))

    def __len__(self):
        return len(self.male)

    @property
    def n_founders(self):
        return len(self) - len(self.parents)

    def polygenic(self, random):
        """Standard normal."""
        values = random.normal(size=len(self))
        values[self.n_founders :] = values[self.parents].mean(axis=1) + values[self.n_founders :] / np.sqrt(2)
        return values

    def gene(self, n_variants, random, *, on_x=False):
        """(variants, people) copies. Founder i has the haplotypes 2i and 2i + 1, and on X a male has one twice."""
        source = np.arange(2 * len(self)).reshape(-1, 2)
        children = source[self.n_founders :]
        children[:] = 2 * self.parents + random.integers(2, size=self.parents.shape)
        if on_x:
            children[:, 0] |= 1
            source[self.male, 0] = source[self.male, 1]
        held = np.flatnonzero(np.bincount(source[: self.n_founders].ravel()))
        trees = [random.permutation(held[self.population[held // 2] == each]) for each in range(3)]
        haplotypes, branches = np.zeros((n_variants, 2 * self.n_founders), np.int8), []
        for row, size in zip(haplotypes, np.minimum(random.zipf(1.7, n_variants), _MOST_COPIES), strict=True):
            if branches and random.random() < _NESTED:
                tips = branches[random.integers(len(branches))]
            else:
                # Small populations have more than their share of variants.
                tips = trees[random.choice(3, p=(0.5, 0.3, 0.2))]
            start = random.integers(max(len(tips) - size, 0) + 1)
            branches.append(tips[start : start + size])
            row[branches[-1]] = 1
            if random.random() < _SHARED:
                row[random.choice(held)] = 1
        return haplotypes.take(source[:, 0], axis=1) + haplotypes.take(source[:, 1], axis=1)


def write_exome(stems, people, member, sizes, contigs, random, loses_calls=None):
    """A PGEN for each cohort of `member`, and one table of annotations. Gene i has `sizes[i]` variants.

    Those who `loses_calls` lack up to 30% of a variant's. Returns the table, and the first gene's true pLoF copies.
    """
    cohorts, tables = [np.flatnonzero(member == each) for each in range(len(stems))], []
    writers = [
        pgenlib.PgenWriter(bytes(stem.with_suffix(".pgen")), len(own), int(sum(sizes)))
        for stem, own in zip(stems, cohorts, strict=True)
    ]
    for number, size in enumerate(sizes):
        chromosome, place = divmod(number, -(-len(sizes) // len(contigs)))
        copies = people.gene(size, random, on_x=contigs[chromosome] == "X")
        consequence = random.choice(["pLoF", "missense", "other"], size, p=(0.2, 0.7, 0.1))
        if not number:
            burden = copies[consequence == "pLoF"].sum(axis=0)
        if loses_calls is not None:
            lost = random.random((size, loses_calls.sum()), np.float32) < random.uniform(0, 0.3, (size, 1))
            copies[:, loses_calls] = np.where(lost, -9, copies[:, loses_calls])
        for writer, own in zip(writers, cohorts, strict=True):
            writer.append_biallelic_batch(copies.take(own, axis=1))
        site = {"chrom": contigs[chromosome], "pos": 3_000_000 + place * _GENE_SPACING + np.arange(size)}
        scores = {f"score{i}": random.normal(size=size).round(3) for i in range(3)}
        tables.append(
            pd.DataFrame(site | {"ref": "C", "alt": "T", "gene": f"G{number}", "consequence": consequence} | scores)
        )
    variants = pd.concat(tables)
    sites = variants[["chrom", "pos", "ref", "alt"]].set_axis(["#CHROM", "POS", "REF", "ALT"], axis=1)
    sites.insert(2, "ID", ".")
    for stem, writer, own in zip(stems, writers, cohorts, strict=True):
        writer.close()
        sites.to_csv(stem.with_suffix(".pvar"), sep="\t", index=False)
        samples = pd.DataFrame({"#IID": [f"s{i}" for i in own], "SEX": 2 - people.male[own]})
        samples.to_csv(stem.with_suffix(".psam"), sep="\t", index=False)
    return variants, burden
