"""A paragraph for a paper's methods, which says only what the table records about its run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.frequency import cutoffs_of
from ..formats.results import Results
from ..plot.groups import COMPARISONS
from ..plot.naming import EXOME_WIDE
from ..plot.numbers import counted, format_level
from .summary import Summary

_REFERENCES = {
    "bayesrvat": "Nappi A, Cai N, Casale FP. "
    "Bayesian Aggregation of Multiple Annotations Enhances Rare Variant Association Testing.",
    "bf": "Briollais L. A Bayes Factor Approach for Gene-Based Analysis of Rare Variants "
    "Combining Conjugate Priors and Bayesian Variable Selection.",
}
# Any other method goes by its name.
_DESCRIPTIONS = {
    "bayesrvat": "BayesRVAT, a burden test that learns each annotation's weight",
    "bf": "a Bayes factor that averages over which variants act, with a P value from its null distribution",
    "series": "an allelic series test, which averages over genetic architectures",
    "plof": "a burden test of pLoF alleles",
    "burden": "a weighted burden test",
    "skat": "SKAT",
    "acat_v": "ACAT-V",
    "acat_conseq": "a combination of burden tests by consequence",
    "acat_multi": "a combination of burden tests by annotation",
    "replication": "a one-sided burden test in the direction of the discovery study's effects",
}
_MOST_LISTED = 30


@dataclass(frozen=True)
class Paragraph:
    text: str
    references: list[str]


def methods_paragraph(results: Results, summary: Summary) -> Paragraph | None:
    """None if nothing was tested, or the table has lost its globals."""
    recorded = results.globals
    if not summary.n_tests or not {"settings", "version", "seed", "phenotypes"} <= set(recorded):
        return None
    settings, tested = results.settings, set(summary.tested_traits)
    traits = [trait for trait in recorded["phenotypes"] if trait["name"] in tested]
    # The combined P is of the methods that ran, even if a user has dropped a method's field since.
    methods = [method["name"] for method in settings.get("methods", ())] or results.methods
    methods = [name for name in methods if name not in COMPARISONS]
    cited = [name for name in methods if name in _REFERENCES]
    people = _span([trait["n_samples"] for trait in traits]) if len(traits) == len(tested) else None
    sentences = [
        f"We tested {counted(summary.n_genes, 'gene')} for association with {counted(len(tested), 'trait')}"
        + (f" in {people} people" if people else "")
        + f", using hail_bayesrvat {recorded['version']} with seed {recorded['seed']}.",
        *_cohorts(recorded.get("cohorts") or ()),
        *_variants(settings, summary, "the cohorts together" if recorded.get("cohorts") else "the cohort"),
        *_null_models(settings, traits),
        *_relatives(settings, recorded.get("relatives") or {}),
        *_tests(settings, methods, cited),
        *_inference(results, summary),
    ]
    return Paragraph(" ".join(sentences), [_REFERENCES[name] for name in cited])


def _cohorts(cohorts: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if cohorts:
        named = _listed([f"{cohort['name']} ({cohort['n_samples']:,} people)" for cohort in cohorts])
        yield (
            f"This was a fixed-effect meta-analysis of the per-variant scores and covariances of {named}, from null "
            "models that each cohort fitted. Heterogeneity was tested for the effects of all alleles and of pLoF ones."
        )


def _variants(settings: Mapping[str, Any], summary: Summary, people: str) -> Iterator[str]:
    if "max_af" in settings:
        source = "from an outside source where it had one, and otherwise " * bool(settings.get("af")) + f"in {people}"
        yield f"Variants had an alternative allele frequency of at most {cutoffs_of(settings['max_af'])[0]} ({source})."
    if masks := [mask for mask in summary.masks if mask]:
        each = "Each mask of a gene was tested separately" if len(masks) > 1 else "One mask was tested"
        yield f"{each} ({_listed(masks)})."


def _null_models(settings: Mapping[str, Any], traits: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if binary := [trait for trait in traits if trait["kind"] == "binary"]:
        cases = _span([trait["n_cases"] for trait in binary])
        yield f"Binary traits{f' ({cases} cases)' if cases else ''} had a logistic null model."
    if timed := [trait for trait in traits if trait["kind"] == "time to event"]:
        events = _span([trait["n_cases"] for trait in timed])
        counts = f" ({events} events)" * bool(events)
        yield f"Times to an event{counts} had a Cox null model, with Breslow's rule for ties."
    if len(binary) + len(timed) < len(traits) and "rank_normalize" in settings:
        yield (
            "Quantitative traits were rank-normalised, and had a linear null model, or an ordinal one if heavily tied."
            if settings["rank_normalize"]
            else "Quantitative traits had a linear null model, without a transform."
        )
    if "covariates" in settings:
        names = [re.sub(r" \(number \d+\)$", "", name) for name in settings["covariates"]]  # from a list's places
        yield f"We adjusted for {_listed(names)}." if names else "There were no covariates."
    if settings.get("loco"):
        yield "Each null model included polygenic predictions that left out the gene's chromosome."
    if settings.get("condition_on"):
        yield f"We conditioned on {_listed(settings['condition_on'])}."


def _relatives(settings: Mapping[str, Any], pairs: Mapping[str, int | None]) -> Iterator[str]:
    if "kinship" not in settings:
        return
    source = {"auto": "inferred from shared very rare alleles", "given": "given"}.get(settings["kinship"])
    if source is None:
        yield "People were taken to be unrelated."
    elif all(count == 0 for count in pairs.values()):
        yield f"Kinship was {source}, and showed no relatives."
    else:
        yield f"Kinship was {source}, and the null models allowed for the resemblance of relatives."


def _tests(settings: Mapping[str, Any], methods: list[str], cited: list[str]) -> Iterator[str]:
    described = [
        _DESCRIPTIONS.get(name, f"the method {name}") + (f" [{cited.index(name) + 1}]" if name in cited else "")
        for name in methods
    ]
    yield f"We applied {_listed(described, '; ')}."
    if "replication" in methods:
        yield "The reported P value is the one-sided test's where it has one, and otherwise that of the other tests."
    if len(merged := [name for name in methods if name != "replication"]) > 1:
        recorded = {method["name"]: method.get("weight") for method in settings.get("methods", ())}
        weights = [f"{recorded[name]:g}" for name in merged if recorded.get(name) is not None]
        how = f", with weights {_listed(weights)}" if len(weights) == len(merged) else ""
        others = "Those tests'" if "replication" in methods else "Their"
        yield f"{others} P values were merged by a Cauchy combination{how}."
    if priors := settings.get("priors"):
        how = "learned on odd chromosomes for the even ones, and the reverse" if priors == "learned" else "given"
        yield f"The allelic series test's priors were {how}."
    if scores := settings.get("scores"):
        scaled = "scaled by rank" if settings.get("rescale_scores") else "as given"
        yield f"Variants were annotated with {_listed(scores)} ({scaled})."
    if settings.get("inheritance") == "recessive":
        yield "The tests were recessive, of homozygotes, compound heterozygotes and hemizygous males."
    if modifier := settings.get("interaction"):
        yield f"We also tested whether the burdens of all alleles and of pLoF ones acted differently by {modifier}."
    if settings.get("weights"):
        yield "The weighted tests used our own variant weights."


def _inference(results: Results, summary: Summary) -> Iterator[str]:
    level = f"A gene was exome-wide significant for a trait at P ≤ {format_level(10**-summary.exome_wide)}"
    shared = f" in any mask ({format_level(EXOME_WIDE)} divided by {summary.n_masks} masks)" * (summary.n_masks > 1)
    if summary.by_gene:
        shared = " in a Cauchy combination of its masks and cut-offs, leaving out any synonymous mask"
    n_traits = len(summary.tested_traits)
    study = f", and study-wide significant at P ≤ {format_level(10**-summary.study_wide)} ({n_traits:,} traits)" * (
        n_traits > 1
    )
    yield f"{level}{shared}{study}."
    if results.present("effect"):
        per_allele = "per allele, from a regression on the gene's number of tested alleles"
        firth = ", with Firth's correction for ratios" * bool(results.binary_traits & set(summary.tested_traits))
        yield f"Effects are {'of having both copies hit' if results.recessive else per_allele}{firth}."
    if min_count := results.globals.get("min_count"):
        yield f"Counts of people from 1 to {min_count - 1} are withheld."


def _span(counts: Sequence[int | None]) -> str | None:
    """None if any is hidden."""
    known = [count for count in counts if count is not None]
    if not known or len(known) < len(counts):
        return None
    return " to ".join(f"{count:,}" for count in sorted({min(known), max(known)}))


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} others"]
    last = " and " if separator == ", " else f"{separator}and "
    return last.join(filter(None, (separator.join(names[:-1]), names[-1])))
