"""An MCP server with an authorization server of its own, both the official Python SDK's."""

import secrets
import sys
import time

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken

PORT, TRANSPORT, PATH = int(sys.argv[1]), sys.argv[2], sys.argv[3]
ORIGIN = f"http://127.0.0.1:{PORT}"


class Issuer(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Agrees to everything, and keeps one token of each kind."""

    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.code: AuthorizationCode | None = None
        self.access: AccessToken | None = None
        self.refresh: RefreshToken | None = None
        self.resource: str | None = None

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        self.resource = params.resource
        grant = {"code": secrets.token_hex(), "expires_at": time.time() + 60}
        self.code = AuthorizationCode(client_id=client.client_id, **grant, **params.model_dump())
        back = str(params.redirect_uri)
        return construct_redirect_uri(back, code=self.code.code, state=params.state)

    async def load_authorization_code(self, _: Client, code: str) -> AuthorizationCode | None:
        return self.code if self.code and self.code.code == code else None

    async def load_refresh_token(self, _: Client, token: str) -> RefreshToken | None:
        return self.refresh if self.refresh and self.refresh.token == token else None

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access if self.access and self.access.token == token else None

    async def exchange_authorization_code(
        self, client: Client, code: AuthorizationCode
    ) -> OAuthToken:
        return await self.exchange_refresh_token(client, None, code.scopes)

    async def exchange_refresh_token(
        self, client: Client, _: RefreshToken | None, scopes: list[str]
    ) -> OAuthToken:
        grant = {"client_id": client.client_id, "scopes": scopes, "resource": self.resource}
        self.access = AccessToken(token=secrets.token_hex(), **grant)
        self.refresh = RefreshToken(token=secrets.token_hex(), **grant)
        return OAuthToken(access_token=self.access.token, refresh_token=self.refresh.token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        print(f"revoked a {type(token).__name__}", flush=True)


issuer = Issuer()
settings = AuthSettings(
    issuer_url=ORIGIN,
    resource_server_url=ORIGIN + PATH,
    validate_token_resource=True,
    required_scopes=["user"],
    client_registration_options=ClientRegistrationOptions(enabled=True),
    revocation_options=RevocationOptions(enabled=True),
)
server = MCPServer("protected", auth=settings, auth_server_provider=issuer)


@server.tool()
def expire() -> str:
    """Ends the access token that it was called with, and names it."""
    access, issuer.access = issuer.access, None
    return access.token if access else ""


server.run(TRANSPORT, port=PORT)
