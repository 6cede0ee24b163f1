"""A result table under the keys of Genebass and All of Us."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import hail as hl

from ..formats.masks import GROUP_KEY
from ..spark.transfer import distinct
from .grouping import unversioned

ROW_KEY = GROUP_KEY
COLUMN_KEY = ("trait_type", "phenocode", "pheno_sex", "coding", "modifier")
_ALL_OF_US_GROUPS = {"missense|LC": "missenseLC", "pLoF|missense|LC": "pLoF;missenseLC"}


def to_matrix_table(results: hl.Table, phenotypes: Mapping[str, Sequence[str]] | None = None) -> hl.MatrixTable:
    """Results of Genebass's groups, with Genebass's row and column keys and the other fields as entries.

    >>> ours = genebass.to_matrix_table(results, {"height": ("continuous", "50", "both_sexes", "", "irnt")})
    >>> published.annotate_entries(ours=ours[published.row_key, published.col_key])

    `phenotypes` gives a trait its five keys: `trait_type`, `phenocode`, `pheno_sex`, `coding` and `modifier`.
    Any other gets ("continuous" or "categorical", its name, "both_sexes", "", "").
    """
    table = _unkeyed(results)
    keys: dict[str, tuple[str, ...]] = {
        trait.name: ("continuous" if trait.kind == "quantitative" else "categorical", trait.name, "both_sexes", "", "")
        for trait in hl.eval(results.phenotypes)
    }
    for name, key in (phenotypes or {}).items():
        if name not in keys:
            raise ValueError(f"phenotypes names {name!r}, but the results are of: {', '.join(keys)}")
        if isinstance(key, str) or len(key) != len(COLUMN_KEY) or not all(isinstance(part, str) for part in key):
            raise ValueError(f"phenotypes[{name!r}] must be five strings, with '' for none: {', '.join(COLUMN_KEY)}")
        keys[name] = tuple(key)
    if len(set(keys.values())) < len(keys):
        raise ValueError("phenotypes gives two traits the same keys")
    structs = {name: hl.Struct(**dict(zip(COLUMN_KEY, key, strict=True))) for name, key in keys.items()}
    table = table.annotate(**hl.literal(structs)[table.phenotype])
    return table.to_matrix_table(list(ROW_KEY), list(COLUMN_KEY), col_fields=["phenotype"])


def to_all_of_us(results: hl.Table, max_maf: float) -> hl.MatrixTable:
    """The same for All of Us: rows `gene_id, gene_symbol, annotation, max_MAF`, columns `phenoname`.

    `max_maf` is the `max_af` of the run. All of Us has 0.01, 0.001 and 0.0001.
    """
    table = _unkeyed(results).rename({"phenotype": "phenoname"})
    table = table.annotate(
        annotation=hl.literal(_ALL_OF_US_GROUPS).get(table.annotation, table.annotation), max_MAF=hl.float64(max_maf)
    )
    return table.to_matrix_table([*ROW_KEY, "max_MAF"], ["phenoname"])


def to_variant_table(results: hl.Table) -> hl.Table:
    """One row for each variant with details, keyed `locus, alleles`.

    `tests` has a struct for each gene, group and trait, with their keys, `pip` and `burden`. `max_pip` is the highest.
    """
    if "variants" not in results.row:
        raise ValueError("The table has no field 'variants': give the result of gene_test")
    key = list(results.key)
    rows = results.key_by().select(*key, "variants").explode("variants")
    table = rows.select(*key, **rows.variants).key_by("locus", "alleles").collect_by_key("tests")
    table = table.annotate(tests=hl.sorted(table.tests, key=lambda test: test.select(*key)))
    return table.annotate(max_pip=hl.max(table.tests.pip))


def _unkeyed(results: hl.Table) -> hl.Table:
    if "max_af" in results.key:
        raise ValueError(
            "The results have several cut-offs. Choose one, as in "
            f"results.filter(results.max_af == '0.01').key_by({', '.join(map(repr, (*ROW_KEY, 'phenotype')))})"
        )
    if list(results.key) != [*ROW_KEY, "phenotype"]:
        raise ValueError(
            f"The results must have the key {', '.join(ROW_KEY)}, phenotype, not {', '.join(results.key)}: "
            "test the `group` field that genebass.groups adds"
        )
    versions = defaultdict(list)
    for plain, given in distinct(results, hl.array([unversioned(results.gene_id), results.gene_id])):
        versions[plain].append(given)
    if clash := next((sorted(ids) for ids in versions.values() if len(ids) > 1), None):
        raise ValueError(f"The results have several versions of one gene: {', '.join(clash)}")
    table = results.key_by()
    return table.annotate(gene_id=unversioned(table.gene_id))
