"""Starting JupyterLab, and telling its notebooks what the user asked for."""

import os
from pathlib import Path
from typing import Any, Self

from oag_forensics._util.files import Settings
from oag_forensics.ledger.inputs import Inputs

_VARIABLE = "OAG_FORENSICS_LAUNCH"


class Launch(Settings):
    started_in: Path
    inputs: Inputs | None = None

    @classmethod
    def current(cls) -> Self:
        if told := os.environ.get(_VARIABLE):
            return cls.model_validate_json(told)
        return cls(started_in=Path.cwd())


def serve(folder: Path, launch: Launch, port: int, open_browser: bool) -> None:
    from jupyterlab.labapp import LabApp

    os.environ[_VARIABLE] = launch.model_dump_json()
    # Arguments outrank the user's Jupyter settings, which may open the server or drop the token.
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.identity_provider_class": "oag_forensics.lab.identity.TokenRequired",
        "ServerApp.root_dir": folder.resolve(),
        "ServerApp.allow_root": True,
        "ServerApp.open_browser": open_browser,
        "LabApp.default_url": "/lab/tree/auditor.ipynb",
        # These three would call the network.
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    arguments = [f"--{name}={value}" for name, value in settings.items()]
    server = LabApp.initialize_server(arguments)  # type: ignore[no-untyped-call]
    server.web_app.settings["page_config_hook"] = _without_news_prompt
    server.start()


def _without_news_prompt(_handler: object, page: dict[str, Any]) -> dict[str, Any]:
    disabled = [*page.get("disabledExtensions", ()), "@jupyterlab/apputils-extension:announcements"]
    return page | {"disabledExtensions": disabled}
