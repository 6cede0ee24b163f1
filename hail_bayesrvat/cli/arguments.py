"""The commands and their options."""

import argparse
from typing import Any

from .. import __version__

PROGRAM = "hail-bayesrvat"


class _Names(argparse.Action):
    """A list, given with spaces or commas, or by repeating the option."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        names = [name.strip() for value in values for name in value.split(",") if name.strip()]
        if not names:
            raise argparse.ArgumentError(self, "expected at least one name")
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *names])


class _CutOffs(argparse.Action):
    """One frequency as a number. Several, or the word singleton, as a list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        # Not split on commas, since 0,01 would be the cut-offs 0 and 1.
        try:
            given = ["singleton" if word.lower() == "singleton" else _share(word) for word in values]
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, f"{error}, nor 'singleton'. Put spaces between several") from None
        setattr(namespace, self.dest, given[0] if len(given) == 1 and given != ["singleton"] else given)


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _label_and_class(text: str) -> tuple[str, str]:
    # From the right, for labels such as missense(>=1/5).
    label, _, target = text.rpartition("=")
    if not label or not target:
        raise argparse.ArgumentTypeError(f"{text!r} is not LABEL=CLASS")
    return label.strip(), target.strip()


def _reference(text: str) -> str:
    builds = {"grch37": "GRCh37", "hg19": "GRCh37", "b37": "GRCh37", "grch38": "GRCh38", "hg38": "GRCh38"}
    return builds.get(text.lower(), text)


def _names(group: Any, option: str, text: str, metavar: str = "NAME") -> None:
    group.add_argument(option, nargs="+", action=_Names, metavar=metavar, help=text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Gene-based rare variant association tests on Hail.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str, out: str, metavar: str = "DIR") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.add_argument("--out", required=True, metavar=metavar, help=out)
        sub.add_argument(
            "--overwrite", action="store_true", help="replace this command's earlier output, and nothing else"
        )
        return sub

    folder = "a new folder for the results and the report, which appear only when all are written"
    demo = command("demo", "Test a small simulated cohort with planted genes.", folder)
    demo.add_argument("--seed", type=int, default=0, help="seed of the cohort and the tests (default: 0)")

    run = command("run", "Test your genes against your traits.", folder)
    run.epilog = (
        "A list of names may be given with spaces or commas. If one file has both traits and covariates, name the "
        "traits, the covariates or both. Weights in the annotations go to burden, skat, skat_o and acat_v. In Python, "
        "help(hail_bayesrvat.gene_test) describes the test's options and the result, and help(hail_bayesrvat.formats) "
        "the files."
    )
    _add_genotypes(run)
    _add_annotations(run.add_argument_group("annotations"), required=True)
    _add_people(run.add_argument_group("phenotypes and covariates"))
    _add_null_models(run.add_argument_group("the null models"))
    _add_test(test := run.add_argument_group("the test"))
    text = "recessive tests the people with both copies hit (default: additive)"
    test.add_argument("--inheritance", type=str.lower, choices=("additive", "recessive"), help=text)
    test.add_argument(
        "--interaction", metavar="NAME", help="also test whether effects differ by this column of --covariates"
    )

    summarize = command("summarize", "Write a cohort's summaries, without sample ids, for meta.", "a new folder")
    summarize.add_argument("--cohort", metavar="NAME", help="its name in the results (default: that of --out)")
    _add_genotypes(summarize)
    _add_annotations(summarize.add_argument_group("annotations"), required=True)
    _add_people(summarize.add_argument_group("phenotypes and covariates"))
    _add_null_models(summarize.add_argument_group("the null models"))

    meta = command("meta", "Test several cohorts together, from their summaries.", folder)
    meta.add_argument("--summaries", required=True, nargs="+", metavar="DIR", help="a folder for each cohort")
    _names(meta, "--phenotype-columns", "the traits (default: all)")
    _add_annotations(meta.add_argument_group("annotations (default: the summaries' own)"), required=False)
    _add_test(meta.add_argument_group("the test"))

    for sub in (run, summarize, meta):
        sub.add_argument("--seed", type=int, help="(default: 0)")
    for sub in (demo, run, meta):
        text = "hide every count of people from 1 to N - 1 in the files, and whatever would give one away"
        sub.add_argument("--min-count", type=int, default=0, metavar="N", help=text)

    sparsify = command(
        "sparsify", "Keep the carriers of rare variants, for quick runs.", "the new MatrixTable", "PATH.mt"
    )
    _add_genotypes(sparsify)
    for sub in (sparsify, summarize):
        text = "highest ALT frequency (default: 0.01)"
        sub.add_argument("--max-af", type=_share, default=0.01, metavar="AF", help=text)

    _names(sparsify, "--always-keep", "common variants to keep, for --condition-on", "VARIANT")

    kinship = command("kinship", "Find relatives by their very rare alleles, for --kinship.", "the new file", "FILE")
    _add_genotypes(kinship)
    kinship.add_argument(
        "--max-af", type=_share, default=0.001, metavar="AF", help="highest ALT frequency (default: 0.001)"
    )

    for sub in (demo, run, summarize, meta, sparsify, kinship):
        _add_session(sub.add_argument_group("the machines"), sub in (run, summarize, kinship), sub is not meta)
    return parser


def _add_genotypes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("genotypes").add_argument
    add(
        "--genotypes",
        required=True,
        nargs="+",
        metavar="PATH",
        help="any number of .bed, .pgen, .bgen, VCF or BCF files, or a pattern; or a .mt, kept carriers or a .vds",
    )
    add("--reference", type=_reference, metavar="BUILD", help="GRCh37 or GRCh38 (default: the file's own, else GRCh38)")
    add("--entry", default="GT", metavar="FIELD", help="a VCF's or .mt's call or dosage, such as DS (default: GT)")
    add("--ref-first", action="store_true", help="the first allele of a .bim or BGEN is REF, as in UK Biobank's BGEN")
    add("--sample", metavar="FILE", help="the .sample of every BGEN (default: the one beside each)")
    add("--keep", metavar="FILE", help="use only these people: FID and IID, or IID alone, on each line")
    add("--remove", metavar="FILE", help="leave out these people")
    add("--extract", metavar="FILE", help="use only these variants: an id, or a position with alleles, on each line")
    add("--exclude", metavar="FILE", help="leave out these variants; those to condition on stay despite either list")
    add("--keep-filtered", action="store_true", help="also use variants that failed a FILTER")


def _add_annotations(group: Any, *, required: bool) -> None:
    add = group.add_argument
    add(
        "--annotations",
        required=required,
        metavar="FILE",
        help="a table; a file of REGENIE, SAIGE, SKAT, GMMAT, VEP, SnpEff, bcftools csq or ANNOVAR; "
        "or a Hail dataset with vep or gene_id",
    )
    add("--set-list", metavar="FILE", help="REGENIE's set list: test only its variants")
    add("--masks", metavar="FILE", help="REGENIE's masks, for any annotations: test each apart")
    add("--weights-col", type=int, metavar="N", help="the column of weights in a REGENIE annotation file, from 1")
    add("--aaf-file", metavar="FILE", help="REGENIE's file of outside frequencies, for --max-af")
    add("--scores", metavar="FILE", help="a table of variants and scores, in place of the annotations' own")
    add(
        "--consequence-map",
        nargs="+",
        action="extend",
        default=[],
        type=_label_and_class,
        metavar="LABEL=CLASS",
        help="the class (pLoF, missense, other, synonymous, non-coding) of a label of your own",
    )
    _names(group, "--score-columns", "the scores to use (default: all that the annotations have)")
    add("--no-scores", action="store_true", help="use no scores")
    add("--af-column", metavar="NAME", help="a column of outside frequencies, for --max-af")
    add("--rule", choices=("paper", "genebass"), help="from VEP to classes (default: paper; genebass with --genebass)")
    add(
        "--transcripts",
        choices=("canonical", "all"),
        default="canonical",
        help="VEP's transcripts (default: canonical)",
    )
    add("--genebass", action="store_true", help="test Genebass's four groups of each gene")
    add("--min-match", type=_share, metavar="SHARE", help="refuse a join that matches less (default: 0.1)")


def _add_people(group: Any) -> None:
    group.add_argument("--phenotypes", required=True, metavar="FILE", help="a table with a sample id and traits")
    group.add_argument("--covariates", metavar="FILE", help="a table with a sample id and covariates; may be the same")
    _names(group, "--phenotype-columns", "the traits (default: all columns)")
    text = "traits for Cox's model, each named for its event; name any other trait in --phenotype-columns"
    _names(group, "--time-to-event", text, "TIME:EVENT[:ENTRY]")
    _names(group, "--covariate-columns", "the covariates (default: all columns)")
    _names(group, "--categorical", "covariates whose numbers are categories")
    _names(group, "--quantitative", "traits that are counts, not case codes")
    _names(group, "--missing", "further spellings of missing, such as -9", "CODE")
    _names(group, "--not-missing", "real values, although they look like codes for missing", "NUMBER")
    text = "the sample id; '' is a first column without a name (default: IID or the like, else the first)"
    group.add_argument("--id-column", metavar="NAME", help=text)


def _add_null_models(group: Any) -> None:
    add = group.add_argument
    add("--loco", metavar="FILE", help="the _pred.list of REGENIE's step 1")
    add("--kinship", metavar="FILE", help="pairs of relatives, or none (default: auto, from the very rare alleles)")
    _names(group, "--condition-on", "variants to adjust for, as in 1:123:A:G", "VARIANT")
    add("--no-rank-normalize", dest="rank_normalize", action="store_const", const=False, help="use traits as given")


def _add_test(group: Any) -> None:
    add = group.add_argument
    _names(group, "--methods", "the tests, in place of the default ones; an unknown name lists them all")
    text = "highest ALT frequency, inclusive; or several, of which one may be 'singleton' (default: 0.001)"
    add("--max-af", nargs="+", action=_CutOffs, metavar="AF", help=text)
    add(
        "--learn-priors", action="store_true", help="learn series's priors on odd chromosomes for even, and the reverse"
    )
    add("--priors", metavar="FILE", help="the results.parquet of a run that learned them, or JSON")
    add("--details-below", type=_share, metavar="P", help="give effects and variants only up to this P (default: 1)")
    add("--leave-one-out", action="store_const", const=True, help="test again without each variant")
    text = "use scores as given, in [0, 1]"
    add("--no-rescale-scores", dest="rescale_scores", action="store_const", const=False, help=text)


def _add_session(group: Any, needs_no_hail: bool, may_start_hail: bool) -> None:
    add = group.add_argument
    add(
        "--cores", type=int, metavar="N", help="run on this machine, on N cores (default: as Spark is set up, else all)"
    )
    if needs_no_hail:
        add(
            "--spark",
            action="store_true",
            help="read genotype files on Spark's executors (default: under spark-submit)",
        )
    if may_start_hail:
        add("--memory", metavar="SIZE", help="memory of Spark's driver, as in 8g (default: half the machine's)")
        add("--log", metavar="FILE", help="keep Hail's own log in this local file")
    add("--tmp-dir", metavar="DIR", help="for temporary files, which hold personal data; a cluster must share it")
    add("--traceback", action="store_true", help="show where an error arose")
