from pathlib import Path

import pytest

from rlsweep.results.folder import Folder
from rlsweep.results.outputs import copy_output, write_output


def contents(path):
    return {file.name: file.read_text().partition("\n")[0] for file in path.iterdir()}


def test_our_own_file_is_replaced(tmp_path, caplog):
    for text in "first", "second":
        assert write_output(Folder(tmp_path), "best.yaml", text) == f"{tmp_path}/best.yaml"
    assert contents(tmp_path) == {"best.yaml": "second"} and not caplog.text


@pytest.mark.parametrize(
    "edit",
    [lambda ours: "mine", lambda ours: f"{ours}more", lambda ours: ours.replace("1", "2", 1)],
)
def test_a_file_that_is_not_ours_as_we_wrote_it_stays(tmp_path, caplog, edit):
    folder = Folder(tmp_path)
    file = Path(write_output(folder, "report.html", "run 1"))
    file.write_text(theirs := edit(file.read_text()))
    for text in "run 3", "run 4":
        assert write_output(folder, "report.html", text) == f"{tmp_path}/report-2.html"
    assert file.read_text() == theirs and "report-2.html" in caplog.text
    assert len(contents(tmp_path)) == 2 and contents(tmp_path)["report-2.html"] == "run 4"


def test_a_file_of_an_older_release_is_replaced_and_not_lost(tmp_path):
    (tmp_path / "report.html").write_text("older")
    (tmp_path / "report-old.html").write_text("mine")
    write_output(Folder(tmp_path), "report.html", "new", lambda text: text == "older")
    expected = {"report.html": "new", "report-old.html": "mine", "report-old-2.html": "older"}
    assert contents(tmp_path) == expected


def test_a_fetched_file_replaces_only_an_unedited_one(tmp_path):
    there, here = Folder(tmp_path / "there"), Folder(tmp_path / "here")
    for text in "first", "second", "third":
        write_output(there, "best.yaml", text)
        if text == "third":
            assert contents(here.path) == {"best.yaml": "second"}
            here.write("best.yaml", b"edited")
        copy_output(here, "best.yaml", there.read("best.yaml"))
    assert contents(here.path) == {"best.yaml": "edited", "best-2.yaml": "third"}
