"""OpenID Connect: verifies an identity provider's tokens. It needs the extra `oidc`."""
