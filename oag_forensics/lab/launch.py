"""Starting JupyterLab, and passing the command's arguments on to its notebooks."""

import os
from pathlib import Path
from typing import Any, Self

from oag_forensics._util.settings import Settings
from oag_forensics.ledger.discovery import is_url
from oag_forensics.ledger.inputs import Inputs

_VARIABLE = "OAG_FORENSICS_LAUNCH"


class Launch(Settings):
    """Where `oag-forensics lab` was started, and which evidence it was asked to open."""

    started_in: Path
    inputs: Inputs | None = None

    @classmethod
    def current(cls) -> Self:
        if value := os.environ.get(_VARIABLE):
            return cls.model_validate_json(value)
        return cls(started_in=Path.cwd())

    def resolve(self, typed: str) -> str | None:
        """Make a typed path absolute, starting at `started_in`. A URL is kept. None if blank."""
        name = typed.strip().strip('"')  # "Copy as path" on Windows adds the quotes
        if not name or is_url(name):
            return name or None
        return str(self.started_in / Path(name).expanduser())


def serve(folder: Path, launch: Launch, port: int, open_browser: bool) -> None:
    from jupyterlab.labapp import LabApp  # noqa: PLC0415 (slow to import)

    os.environ[_VARIABLE] = launch.model_dump_json()
    # Arguments override the user's Jupyter settings, which could expose the server to others.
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
