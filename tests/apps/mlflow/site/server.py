import os
import sys

os.environ["_MLFLOW_SERVER_FILE_STORE"] = f"sqlite:///{os.environ['SITE_STATE']}/db.sqlite3"
os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = "artifacts"

from mlflow.server import app, handlers

# Concurrent first requests would each initialize the stores.
handlers.initialize_backend_stores()
app.run("127.0.0.1", int(sys.argv[1]))
