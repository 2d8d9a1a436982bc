"""Makes JupyterLab require a token, even if the user's Jupyter settings switch that off."""

import secrets
from typing import Any

from jupyter_server.auth.identity import PasswordIdentityProvider


class TokenRequired(PasswordIdentityProvider):
    def validate_security(self, app: Any, ssl_options: dict[str, Any] | None = None) -> None:
        if not self.token:
            self.token, self.token_generated = secrets.token_hex(24), True
        super().validate_security(app, ssl_options)
