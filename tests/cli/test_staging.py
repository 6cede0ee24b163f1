import shutil
from pathlib import Path

import pytest

from hail_bayesrvat.formats import staging

NAMES = ["table", "settings"]


def fill(folder, text):
    Path(folder, "table").mkdir()
    Path(folder, "table", "part").write_text(text)
    Path(folder, "settings").write_text(text)


def content(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def earlier(tmp_path):
    folder = tmp_path / "run 2"
    folder.mkdir()
    fill(folder, "old")
    (folder / "mine").write_text("mine")
    return folder


def test_only_our_own_files_are_replaced(earlier):
    with pytest.raises(ValueError, match="exists already"):
        staging.refuse_used_folder(str(earlier), overwrite=False)
    with staging.staged(str(earlier), NAMES) as hidden:
        fill(hidden, "new")
    assert content(earlier) == {"table/part": "new", "settings": "new", "mine": "mine"}
    assert len(list(earlier.iterdir())) == 3


def test_an_interrupted_run_leaves_things_as_they_were(earlier, tmp_path):
    before = content(earlier)
    for folder in (earlier, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt), staging.staged(str(folder), NAMES) as hidden:
            fill(hidden, "new")
            raise KeyboardInterrupt
    assert content(earlier) == before
    assert list(tmp_path.iterdir()) == [earlier]


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_move_puts_the_earlier_results_back(earlier, monkeypatch, failing):
    before, move, calls = content(earlier), staging._move, iter(range(100))

    def move_or_fail(source, target):
        if next(calls) == failing:
            raise OSError("No space left on device")
        move(source, target)

    monkeypatch.setattr(staging, "_move", move_or_fail)
    with pytest.raises(OSError, match="No space"), staging.staged(str(earlier), NAMES) as hidden:
        fill(hidden, "new")
    assert content(earlier) == before


def kill_at_move(folder, count, monkeypatch):
    """Leaves `folder` as it is before that move, or after the last one."""
    copy, move, calls = folder.with_name("copy"), staging._move, iter(range(100))

    def copy_and_move(source, target):
        if (call := next(calls)) == count:
            shutil.copytree(folder, copy)
        move(source, target)
        if (call, count) == (4, 5):
            shutil.copytree(folder, copy)

    with monkeypatch.context() as patch, staging.staged(str(folder), NAMES) as hidden:
        fill(hidden, "new")
        patch.setattr(staging, "_move", copy_and_move)
    return copy


@pytest.mark.parametrize("count", range(6))
def test_after_a_kill_the_next_run_finds_one_whole_output(earlier, monkeypatch, count):
    folder = kill_at_move(earlier, count, monkeypatch)
    staging.refuse_used_folder(str(folder), overwrite=True)
    text = "new" if count == 5 else "old"
    assert content(folder) == {"table/part": text, "settings": text, "mine": "mine"}
    assert len(list(folder.iterdir())) == 3


def test_earlier_output_that_cannot_go_back_is_kept(earlier, monkeypatch, caplog):
    folder = kill_at_move(earlier, 3, monkeypatch)
    (folder / "settings").write_text("mine")
    staging.refuse_used_folder(str(folder), overwrite=True)
    assert (folder / "settings").read_text() == "mine"
    assert [path.read_text() for path in folder.glob(".incomplete-*/earlier/settings")] == ["old"]
    assert "Keep or delete it" in caplog.text


def test_the_folder_of_a_live_run_or_of_another_machine_stays(tmp_path):
    with staging.staged(str(tmp_path / "live"), NAMES) as hidden:
        shutil.copytree(tmp_path / "live", tmp_path / "far")
        (tmp_path / "far" / Path(hidden).name / ".owner").write_text("another machine")
        for name in ("live", "far"):
            with pytest.raises(ValueError, match="Another run is writing"):
                staging.refuse_used_folder(str(tmp_path / name), overwrite=False)


def test_an_empty_folder_is_free_and_a_pattern_is_refused(tmp_path):
    staging.refuse_used_folder(str(tmp_path), overwrite=False)
    with pytest.raises(ValueError, match="as a pattern"):
        staging.refuse_used_folder(str(tmp_path / "run[2]"), overwrite=True)


def test_a_move_by_copying(earlier, tmp_path):
    before = content(earlier)
    staging._copy_and_remove(str(earlier), str(tmp_path / "moved"))
    assert (content(earlier), content(tmp_path / "moved")) == ({}, before)
