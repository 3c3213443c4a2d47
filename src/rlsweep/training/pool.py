from rlsweep.training.worker import LocalWorker, RemoteWorkers, WorkerPool  # noqa: F401
