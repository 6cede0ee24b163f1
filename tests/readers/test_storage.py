import pytest

from hail_bayesrvat.readers import storage

PATHS = ["gs://one/a.bed", "gs://one-more/a.bed", "gs://two/a.bed", "one/a.bed"]


@pytest.mark.parametrize(("setting", "billed"), [("", []), ("mine", PATHS[:3]), ("mine/one/two", PATHS[::2])])
def test_only_the_named_buckets_are_billed(monkeypatch, setting, billed):
    monkeypatch.setenv("BAYESRVAT_REQUESTER_PAYS", setting)
    monkeypatch.setattr(storage.fsspec, "url_to_fs", lambda path, **options: (options, path))
    for path in PATHS:
        assert storage.file_system(path) == ({"requester_pays": "mine"} if path in billed else {})
