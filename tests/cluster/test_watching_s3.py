from urllib.request import ProxyHandler, build_opener

from commands import wait_for
from synthetic import Variant, write_sweep

import rlsweep
from rlsweep.results.lease import lease


def test_watch_follows_a_folder_on_s3(bucket):
    def shows(part, text):
        def read():
            with build_opener(ProxyHandler({})).open(watching.url + part) as response:
                return response.read().decode()

        wait_for(lambda: text in read(), text, seconds=60)

    few = {"seeds": (0, 1), "episodes": 20}
    with rlsweep.watch(bucket) as watching:
        shows("progress", "No results yet")
        store = write_sweep(bucket, [Variant("a", statuses={1: "pending"}, **few)]).store
        with lease(store.folder):
            shows("progress", "1 pending and 1 finished")
            shows("report", "1 pending")
        shows("progress", "No run is using this folder")
        write_sweep(bucket, [Variant("a", **few)])
        shows("report", "2 trials ·")
