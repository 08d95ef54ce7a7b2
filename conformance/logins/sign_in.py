"""What the management API says of the ways to log in to its page. No provider is asked."""

import requests

from conformance.logins.recordings import differing

BACK_END = """
auth_backends.1 = internal
auth_backends.2 = oauth2
auth_oauth2.resource_server_id = rabbitmq
management.oauth_enabled = true
"""
ISSUER = "https://localhost:1"


def _flattened(start, settings, advanced="[]."):
    with start(BACK_END + settings, advanced) as broker, requests.Session() as client:
        client.trust_env = False
        answer = client.get(f"{broker.http_url}/api/auth", timeout=30).json()
        for name, entries in answer.pop("oauth_resource_servers", {}).items():
            answer |= {f"{name}: {key}": value for key, value in entries.items()}
        for query in ("", "?preferred_auth_mechanism=basic", "?access_token=x"):
            url = f"{broker.http_url}/login{query}"
            if answer["oauth_enabled"]:
                answer[f"GET /login{query}"] = client.get(url, allow_redirects=False).status_code
    return answer


@differing({"oauth_client_secret": None, "prod: oauth_client_secret": None})
def several_servers(start):
    settings = f"""
auth_oauth2.issuer = {ISSUER}/root
auth_oauth2.discovery_endpoint_params.appid = 7
auth_oauth2.end_session_endpoint = {ISSUER}/bye
auth_oauth2.oauth_providers.other.issuer = {ISSUER}/other/
auth_oauth2.oauth_providers.other.discovery_endpoint_path = /about
auth_oauth2.oauth_providers.bare.jwks_uri = {ISSUER}/keys
auth_oauth2.resource_servers.1.id = prod
auth_oauth2.resource_servers.1.oauth_provider_id = other
auth_oauth2.resource_servers.2.id = dev
auth_oauth2.resource_servers.3.id = hidden
auth_oauth2.resource_servers.4.id = portal
management.oauth_client_id = page
management.oauth_client_secret = hush
management.oauth_scopes = openid profile rabbitmq.*
management.oauth_response_type = code
management.oauth_disable_basic_auth = false
management.oauth_authorization_endpoint_params.audience = rabbitmq
management.oauth_token_endpoint_params.Resource = urn:x
management.oauth_resource_servers.2.id = prod
management.oauth_resource_servers.2.label = Production
management.oauth_resource_servers.2.oauth_client_id = prod-page
management.oauth_resource_servers.2.oauth_client_secret = hush
management.oauth_resource_servers.2.oauth_scopes = openid
management.oauth_resource_servers.2.oauth_response_type = code
management.oauth_resource_servers.2.oauth_token_endpoint_params.own = yes
management.oauth_resource_servers.dev.oauth_metadata_url = {ISSUER}/dev
management.oauth_resource_servers.dev.disabled = false
management.oauth_resource_servers.1.id = hidden
management.oauth_resource_servers.1.disabled = true
management.oauth_resource_servers.unknown.label = Unknown
management.oauth_resource_servers.portal.oauth_provider_url = http://localhost:2
management.oauth_resource_servers.portal.oauth_initiated_logon_type = idp_initiated
"""
    return _flattened(start, settings)


def begun_by_the_provider(start):
    settings = """
management.oauth_initiated_logon_type = idp_initiated
management.oauth_provider_url = http://localhost:2
"""
    return _flattened(start, settings)


def without_a_client(start):
    return _flattened(start, f"auth_oauth2.issuer = {ISSUER}\n")


def in_advanced_config(start):
    advanced = """[
{rabbitmq_auth_backend_oauth2, [
  {resource_servers, #{<<"mq.example">> => [{id, <<"mq.example">>}]}}
]},
{rabbitmq_management, [
  {oauth_provider_url, "http://localhost:2"},
  {oauth_metadata_url, "http://localhost:2/about"},
  {oauth_authorization_endpoint_params, [{<<"audience">>, <<"mq">>}]},
  {oauth_resource_servers, #{<<"mq.example">> => [
    {id, <<"mq.example">>}, {label, <<"Example">>}, {oauth_client_id, <<"page">>},
    {oauth_token_endpoint_params, [{<<"own">>, <<"yes">>}]}
  ]}}
]}]."""
    return _flattened(start, "", advanced)


SCENARIOS = [several_servers, begun_by_the_provider, without_a_client, in_advanced_config]
