"""Creates one experiment or model for each test, so that tests are independent. Run ids are the same in every release."""

import os
import uuid
from unittest import mock

from mlflow.entities import Metric, Param, RunTag
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingStore

DATABASE_URL = f"sqlite:///{os.environ['SITE_STATE']}/db.sqlite3"
START_TIME = 1_700_000_000_000
tracking, registry = TrackingStore(DATABASE_URL, "artifacts"), RegistryStore(DATABASE_URL)

for name in ["churn", "pricing", "fraud", "ranking", "forecast", "vision", "speech", "routing"]:
    experiment_id = tracking.create_experiment(name, artifact_location="/nonexistent")
    for index, (run_name, accuracy) in enumerate([("baseline", 0.71), ("tuned", 0.84), ("ensemble", 0.92)], 1):
        # Run 2 of experiment 3 has the id 00000000000000000000000000000032.
        with mock.patch("uuid.uuid4", return_value=uuid.UUID(f"{experiment_id}{index}".zfill(32))):
            run = tracking.create_run(experiment_id, "ana", START_TIME + index * 60_000, [], f"{name}-{run_name}")
        metrics = [Metric("accuracy", accuracy, START_TIME, 0)]
        tracking.log_batch(run.info.run_id, metrics, [Param("depth", str(index * 4))], [RunTag("owner", "ana")])

for name in ["scorer", "ranker", "detector", "tagger"]:
    registry.create_registered_model(name)
    registry.create_model_version(name, "/nonexistent")
