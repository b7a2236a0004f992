"""Usage: server.py DEMO_DIRECTORY PORT. Mounts each DEMO_DIRECTORY/NAME/run.py at /NAME."""

import runpy
import sys
from pathlib import Path

import gradio
import uvicorn
from fastapi import FastAPI

if not gradio.__version__.startswith("4."):
    # The parameter `root` was renamed to `root_dir`.
    FileExplorer = gradio.FileExplorer
    gradio.FileExplorer = lambda root, **options: FileExplorer(root_dir=root, **options)

demo_directory, port = sys.argv[1:]
app = FastAPI()
for script in sorted(Path(demo_directory).glob("*/run.py")):
    gradio.mount_gradio_app(app, runpy.run_path(str(script))["demo"], path=f"/{script.parent.name}")
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", timeout_graceful_shutdown=1)
