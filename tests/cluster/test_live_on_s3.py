import pytest
from live_runs import check_a_killed_run, check_a_reader_racing_the_writer

from rlsweep.results import live, s3_lease
from rlsweep.results.folder import Folder

pytestmark = pytest.mark.slow


def test_a_reader_racing_the_writer_never_loses_or_doubles_a_row(bucket, monkeypatch):
    monkeypatch.setattr(live, "DELAY_S", 0)
    check_a_reader_racing_the_writer(bucket, 16)


def test_a_file_that_is_deleted_as_it_is_read_is_missing(bucket):
    folder, other = Folder(bucket), Folder(bucket)
    folder.write("merged", b"rows")
    real = folder._fs

    class Overtaken:
        def open_input_file(self, path):
            file = real.open_input_file(path)
            other.delete("merged")
            return file

    folder._fs = Overtaken()
    assert folder.read("merged") is None


def test_a_killed_run_shows_only_what_its_resume_keeps(bucket, tmp_path):
    def expire_lease():
        for name in (folder := Folder(bucket)).files(s3_lease.CLAIMS):
            folder.delete(name)

    check_a_killed_run(bucket, tmp_path, expire_lease)
