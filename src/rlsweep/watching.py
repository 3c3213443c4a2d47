"""``rlsweep.watch``: a folder's report in the browser, kept current."""

import html
import os
import threading
import webbrowser
from typing import Self

from rlsweep.cluster.submitted import find_submitted
from rlsweep.errors import InputError
from rlsweep.keywords import public, whole
from rlsweep.report.live import JobNews, LivePage
from rlsweep.report.server import PageServer, listen
from rlsweep.results.store import Store


class Watch:
    """A server in the background. A notebook shows its page."""

    def __init__(self, server: PageServer) -> None:
        self._server = server
        self.url = server.url
        threading.Thread(target=server.serve_forever, name="rlsweep watch", daemon=True).start()

    def __repr__(self) -> str:
        return f"<Watch at {self.url}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return (
            f'<p><a href="{url}" target="_blank">Open in a tab</a></p>'
            f'<iframe src="{url}" style="width: 100%; height: 760px; border: 0"></iframe>'
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def open(self) -> None:
        """Show the page in the default browser."""
        # Some browsers return only when they are closed.
        url = self._server.url_for_one_visit()
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    def stop(self) -> None:
        """Stop serving. The run goes on."""
        self._server.shutdown()
        self._server.server_close()


@public
def watch(
    folder: str | os.PathLike[str],
    *,
    port: int | None = None,
    rank_by: str | None = None,
    jobs_url: str | None = None,
) -> Watch:
    """Serve a folder's report and each trial's progress to this machine, and keep them current.

    It returns at once, so call it before ``run``: the folder need not exist yet. The page is at
    ``.url`` until ``.stop()``, or until Python exits.
    """
    return start(folder, None if port is None else whole("port", port, least=0), rank_by, jobs_url)


def start(
    folder: str | os.PathLike[str], port: int | None, rank_by: str | None, jobs_url: str | None
) -> Watch:
    store = Store(folder)
    if store.folder.path and store.folder.path.is_file():
        remedy = "Give the folder that `rlsweep run` writes; by default it is results/NAME."
        raise InputError(store.folder.location, "this is a file, and no results folder.", remedy)
    live = LivePage(store, rank_by, lambda: _job_news(store, jobs_url))
    return Watch(listen({"": live.frame, "progress": live.progress, "report": live.report}, port))


def _job_news(store: Store, jobs_url: str | None) -> JobNews:
    """Only its cluster knows of a job that waits for nodes, or that died before it trained."""
    if find_submitted(store.folder) is None:
        return JobNews()
    from rlsweep.submitting import job_of

    try:
        job = job_of(store.folder.location, jobs_url)
        text = f"Job {job.id}: {(state := job.state)}."
        if state == "failed":
            text += f" {job.failure or '`rlsweep logs` says why.'}"
        return JobNews(text, state != "succeeded")
    except InputError as error:
        return JobNews(f"The state of its job is not known. {error}")
