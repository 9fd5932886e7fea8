"""The environment variables that the SDKs read, and the upstreams that they configure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from strop.base.errors import StropError
from strop.models.spec import ModelSpec, check_url


@dataclass(frozen=True)
class Api:
    """One vendor's HTTP API. Variables are listed in the SDK's order of precedence."""

    mount_path: str  # the path of its base URL on the proxy
    provider_prefix: str  # the prefix of a model's name that selects the vendor's prices
    default_url: str
    url_variables: tuple[str, ...]
    key_headers: Mapping[str, str]  # for each key variable, the header that carries it
    unused_key_variables: tuple[str, ...] = ()  # replaced by the token, and never forwarded

    @property
    def primary_key_variable(self) -> str:
        return next(iter(self.key_headers))


APIS = {
    "openai": Api(
        "/openai/v1",
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),  # LangChain reads the second one
        {"OPENAI_API_KEY": "authorization"},
        ("OPENAI_ADMIN_KEY",),
    ),
    "anthropic": Api(
        "/anthropic",
        "anthropic-messages",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
    ),
    "gemini": Api(
        "/gemini",
        "google",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_GEMINI_BASE_URL",),
        dict.fromkeys(
            ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENAI_API_KEY"), "x-goog-api-key"
        ),
    ),
}
KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
NO_REQUEST_HINT = (
    "It must take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, "
    "and must not override that from a .env file."
)
# For each prefix of a student's name: the APIs that it serves, and its URL's suffix for each.
_STUDENT_APIS = {
    "openai": {"openai": ""},
    "openai-responses": {"openai": ""},
    "openrouter": {"openai": ""},
    "ollama": {"openai": ""},
    "anthropic": {"openai": "", "anthropic": "/v1"},
    "anthropic-messages": {"anthropic": ""},
    "gemini": {"openai": "", "gemini": "/v1beta/openai"},
    "google": {"gemini": ""},
}


@dataclass(frozen=True)
class Upstream:
    url: str
    keys: Mapping[str, str] = field(repr=False)  # by header name
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def create_headers(self) -> dict[str, str]:
        credentials = {
            name: f"Bearer {key}" if name == "authorization" else key
            for name, key in self.keys.items()
            if key
        }
        return credentials | {name.lower(): value for name, value in self.headers.items()}


def find_upstream(api: Api, environment: Mapping[str, str]) -> Upstream | None:
    """Returns the application's own upstream, or None if it has neither a key nor a base URL."""
    url = next(filter(None, map(environment.get, api.url_variables)), None)
    keys: dict[str, str] = {}
    for variable, header in api.key_headers.items():
        if key := environment.get(variable, "").strip():
            keys.setdefault(header, key)
    return Upstream(url or api.default_url, keys) if url or keys else None


def find_upstreams(environment: Mapping[str, str]) -> dict[str, Upstream]:
    """Returns the upstream of each API that `environment` configures.

    Raises `StropError` if a URL or a key is invalid.
    """
    upstreams = {}
    for name, api in APIS.items():
        if upstream := find_upstream(api, environment):
            check_url(upstream.url)
            if not all(key.isascii() and key.isprintable() for key in upstream.keys.values()):
                variables = " or ".join(api.key_headers)
                raise StropError(f"{variables} contains characters that are not printable ASCII.")
            upstreams[name] = upstream
    return upstreams


def find_student_upstreams(student: ModelSpec) -> dict[str, Upstream]:
    """Returns the upstream of each API that `student` serves.

    Raises `StropError` if `student` has parameters, or is not behind one of these APIs.
    """
    prefix = student.name.partition("/")[0]
    if student.is_in_process or prefix not in _STUDENT_APIS:
        raise StropError(
            f"The proxy cannot forward to student={student.name!r}. "
            f"The provider must be one of: {', '.join(_STUDENT_APIS)}."
        )
    if student.params:
        raise StropError(
            f"Cannot set the student's {', '.join(student.params)}: "
            "the application sets its own request parameters."
        )
    service = student.build_service()
    return {
        name: Upstream(
            service.url.rstrip("/").removesuffix(suffix),
            {APIS[name].key_headers[APIS[name].primary_key_variable]: service.key},
            service.headers,
        )
        for name, suffix in _STUDENT_APIS[prefix].items()
    }


def create_environment(
    origin: str, token: str, environment: Mapping[str, str], served_apis: set[str]
) -> dict[str, str]:
    """Returns the variables to set on top of `environment` in the application's process.

    An API that is not in `served_apis` gets no key, since an application may select its provider
    by the keys that are set.
    """
    # The Agents SDK would export traces to api.openai.com, with the token as its key.
    variables = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    for name, api in APIS.items():
        variables |= dict.fromkeys(api.url_variables, origin + api.mount_path)
        key_variables = [variable for variable in api.key_headers if environment.get(variable)]
        if not key_variables and name in served_apis:
            key_variables = [api.primary_key_variable]
        key_variables += filter(environment.get, api.unused_key_variables)
        variables |= dict.fromkeys(key_variables, token)
    excluded_hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    if excluded_hosts != "*":
        hosts = f"{excluded_hosts},127.0.0.1" if excluded_hosts else "127.0.0.1"
        variables |= {"no_proxy": hosts, "NO_PROXY": hosts}
    return variables
